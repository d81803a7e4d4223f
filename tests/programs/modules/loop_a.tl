import "loop_b"
