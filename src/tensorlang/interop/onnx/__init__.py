"""ONNX models in Tensorlang.

`models` makes a module of a file, whose `graphs` and `tensors` it reads, and whose `weights` become variables.
`inlining` turns each node into a call of its definition in `std/_onnx`, or of ONNX's own function for it, or into
`control` flow. `folding` finds the values that shapes depend on, and the `intrinsics` do arithmetic on those.
"""
