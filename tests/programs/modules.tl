// --- a module runs once
import "modules/counter" // prints: counter runs
import (
  again "modules/counter.tl"
)
func f(x) { emit counter.scale(x) }
print(counter.next(), again.next(), variables[f].names) // prints: 1 2 {counter.gain}
// --- a private name
import "modules/counter" // prints: counter runs
counter._secret // refused: private
// --- a cycle
import "modules/loop_a" // refused: cycle
// --- a missing module
import "modules/conter" // refused: counter
// --- Python
import "modules/helpers"
kept = helpers.positive([1, -2, 3]) * helpers.WIDTH
print(kept) // prints: [3, 9]
x = after { noise = random.uniform(<4>); helpers.positive(noise) - noise }
print(x) // prints: [0.0, 0.0, 0.0, 0.0]
func Main() {
  for i in 0..1 { helpers.say("ha", times: i + 2) } // prints: haha
  print(helpers.pairs([1, 2, 3])[2], helpers.total([1, 2])) // prints: [3.0, -3.0] 3.0
}
// --- Python without a declared result
import "modules/helpers"
func Main() { helpers.positive([1]) } // refused: declare its result
// --- a dictionary from Python is a bundle
import "modules/helpers"
r = helpers.described(2)
print(r:twice, r:title) // prints: 4 digits
