// Keeps 64 MiB from C's malloc, and as much of Go's own heap.
package main

// #include <stdlib.h>
// __attribute__((noipa)) static void *keep_in_c(void) { void *volatile kept = malloc(64 << 20); return kept; }
import "C"

import (
	"fmt"
	"runtime"
)

var kept []byte

//go:noinline
func keep() {
	kept = make([]byte, 64<<20)
}

func main() {
	fmt.Println("ready")
	fmt.Scanln()
	C.keep_in_c()
	keep()
	runtime.GC()
	fmt.Println("done")
	fmt.Scanln()
}
