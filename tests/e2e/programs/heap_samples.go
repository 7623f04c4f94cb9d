// Allocates from stacks of many shapes. Each argument is a step.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"
)

const mib = 1 << 20

var kept []interface{}
var last []byte

//go:noinline
func keep(size int) {
	for i := 0; i < size*mib/65536; i++ {
		kept = append(kept, make([]byte, 65536))
	}
}

//go:noinline
func keepAtOnce(size int) {
	kept = append(kept, make([]byte, size*mib))
}

//go:noinline
func churn(size int) {
	for i := 0; i < size*mib/65536; i++ {
		last = make([]byte, 65536)
	}
}

func innermost() []byte { return make([]byte, 8*mib) }
func inner() []byte     { return innermost() }

//go:noinline
func inlining() { kept = append(kept, inner()) }

func throughInlined(depth int) { recurse(depth) }

//go:noinline
func recurse(depth int) {
	if depth > 0 {
		throughInlined(depth - 1)
	} else {
		inlining()
	}
}

//go:noinline
func deep(depth int) {
	if depth > 0 {
		deep(depth - 1)
	} else {
		inlining()
	}
}

//go:noinline
func small() {
	table := map[int]*[3]int{}
	for i := 0; i < 200000; i++ {
		table[i] = new([3]int)
	}
	kept = append(kept, table)
}

func shapes() {
	inlining()
	recurse(3)
	deep(200)
	done := make(chan bool)
	go func() {
		small()
		done <- true
	}()
	<-done
}

// Each number has a stack of its own.
//
//go:noinline
func branch(number, bits int, keeps bool) {
	if bits == 0 {
		last = make([]byte, 64)
		if keeps {
			kept = append(kept, last)
		}
	} else if number&1 == 0 {
		branch(number>>1, bits-1, keeps)
	} else {
		branch(number>>1, bits-1, keeps)
	}
}

// A tenth of them hold memory.
func spread(count int) {
	for number := 0; number < count; number++ {
		branch(number, 18, number%10 == 0)
	}
}

func main() {
	for _, argument := range os.Args[1:] {
		step, value, _ := strings.Cut(argument, "=")
		number, _ := strconv.Atoi(value)
		switch step {
		case "keep":
			keep(number)
		case "keep_at_once":
			keepAtOnce(number)
		case "churn":
			churn(number)
		case "drop":
			kept = nil
		case "shapes":
			shapes()
		case "spread":
			spread(number)
		case "collect":
			runtime.GC()
		case "gc_percent":
			debug.SetGCPercent(number)
		case "rate":
			runtime.MemProfileRate = number
		case "sleep":
			time.Sleep(time.Duration(number) * time.Millisecond)
		case "write":
			file, _ := os.Create(value)
			pprof.WriteHeapProfile(file)
		case "wait":
			fmt.Println("waiting")
			os.Stdin.Read(make([]byte, 1))
		}
	}
}
