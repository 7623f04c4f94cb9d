// Built along with another file, this makes the program use cgo and the system's linker.
package main

// __attribute__((noinline)) int written_in_c(int rounds)
// {
//     volatile int sum = 0;
//     while (rounds--)
//         sum += rounds;
//     return sum;
// }
import "C"

//go:noinline
func callsC() {
	C.written_in_c(1000000)
}

func init() {
	kinds["call C"] = callsC
}
