// As leak.c.
package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

const mib = 1 << 20

var kept [][]byte
var last []byte

//go:noinline
func keep(size, total int) {
	for i := 0; i < total/size; i++ {
		kept = append(kept, bytes.Repeat([]byte{1}, size))
	}
}

//go:noinline
func churn(size, total int) {
	for i := 0; i < total/size; i++ {
		last = bytes.Repeat([]byte{2}, size)
	}
}

func main() {
	size, _ := strconv.Atoi(os.Args[1])
	rounds, _ := strconv.Atoi(os.Args[2])
	fmt.Println("ready")
	fmt.Scanln()
	for i := 0; i < rounds; i++ {
		keep(size, 200*mib/rounds)
		churn(size, 600*mib/rounds)
	}
	fmt.Println("done")
	fmt.Scanln()
}
