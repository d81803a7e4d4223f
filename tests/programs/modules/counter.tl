print("counter runs")
var count = 0
var gain = 2.0
var unused = 3.0
_secret = 1
func next() { count = count + 1; emit count }
func scale(x) { emit gain * x }
