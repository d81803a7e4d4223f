import "loop_a"
