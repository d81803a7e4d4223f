"""TensorFlow's ops and models in Tensorlang.

`namespace` is the module `tf`. It finds a name in `std/tf`, which needs no TensorFlow, or else in the `registry`,
whose ops go through `arguments` and `calls` to the `kernels`. `models` reads files, and `inlining` turns their
`graphs` into calls of those same ops.
"""
