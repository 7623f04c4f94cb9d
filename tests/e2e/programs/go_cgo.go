// Built along with another file, this makes the program use cgo and the system's linker.
package main

// __attribute__((noinline)) int written_in_c(int value) { return value * 3; }
import "C"

var _ = C.written_in_c(1)
