// --- names
func Block[] {
  up = nn.Dense[inputs: 1, outputs: 1]
  state seen = 0.0
  emit apply = up -> nn.relu
}
blocks = for i in indices(2) { yield Block[] }
Block[] -> Block[] -- pair
func f(x) { emit blocks[1](x) -> pair }
print(variables[f].matching("*.w").names) // prints: {blocks.0.up.w, blocks.1.up.w, pair.0.up.w, pair.1.up.w}
// --- an input hides a variable
var w = 1.0
var v = 1.0
func f(w) { emit w * v }
print(variables[f].names) // prints: {v}
// --- a variable in a function lasts
func next(x) {
  var calls = 10
  calls = calls + 1
  emit calls
}
func Main() {
  for i in 0..2 { next([1, 2]) }
  print(next(1)) // prints: 13
}
// --- saving and restoring
var w = [1.0, 2.0]
func Main() {
  data.save("all.safetensors")
  drawn = random.uniform(<4>)
  w = 0
  data.restore("all.safetensors")
  print(w, (drawn == random.uniform(<4>)).all()) // prints: [1.0, 2.0] true
}
// --- restoring under another name
var old = 5.0
var new = 0.0
data.save[of: {old}]("old.safetensors")
data.restore[of: {new}]("old.safetensors", rename: {{"old", "new"}})
print(new) // prints: 5.0
// --- Adam's first step is the rate
var w = float64([1, -1])
step = train.Adam[loss: func(x) { emit (w * x).sum() }, rate: func(n) { emit 0.25 * (n + 1) }]
func Main() {
  step(x: [3, -5])
  print(round(w * 1000)) // prints: [750.0, -750.0]
}
// --- a loss that updates what is trained
var w = 1.0
func loss() { w = w * 2; emit w } // refused: state
train.SGD[loss: loss, rate: 1]()
// --- a loss that hides a variable
var v = 1.0
func loss() { var w = 1.0; emit w * v } // refused: inside a function
train.SGD[loss: loss, rate: 1]()
// --- a first value from an input
func f(x) { var w = x; emit w } // refused: input
f(1.0)
// --- an update of another shape
var w = [1.0, 2.0]
w = zeros(<3>) // refused: <2> | <3>
// --- a first value cannot come from an input by way of another name
func f(x) {
  y = x * 2
  var w = y // refused: made once
}
f(1.0)
// --- a checkpoint holds the variables that are made below it
func count() { var n = 0; n = n + 1; emit n }
func Main() {
  data.save("a")
  count()
  data.restore("a")
  print(count()) // prints: 1
}
// --- renaming on restoring
var old = 3.0
var new = 0.0
func Main() {
  data.save[of: old]("a")
  data.restore[of: new]("a", rename: {{"old", "new"}})
  print(new, data.exists("a"), data.exists("b")) // prints: 3.0 true false
  new = 0
  data.restore[of: new]("a", rename: func(name) { emit if name == "old" { "new" } else { name } })
  print(new) // prints: 3.0
}
// --- a first value would replace a restored one
after {
  data.restore("a")
  var w = 1.0 // refused: below a checkpoint | above
}
// --- a name that no longer comes from an input may give a first value
func f(x) {
  y = x
  y = 1
  for i in 0..2 { let y = x }
  var v = y
  emit v
}
print(f(1)) // prints: 1
