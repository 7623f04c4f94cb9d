// Built along with go_work.go and go_callbacks_c.go: C code that calls back into Go.
package main

// void visits(int task);
// void visits_on_new_thread(int task);
// int counts_in_c(int rounds);
import "C"

const (
	work = iota
	nest
	nestTwice
	growThenCallC
	allocate
	signal
	nothing
)

//go:noinline
func callsBack(task C.int) {
	C.visits(task)
}

//export visit
func visit(task C.int) {
	switch task {
	case work:
		callsLeaf()
	case nest, nestTwice:
		callsBack(task - 1)
	case growThenCallC:
		needsRoom(40)
		C.counts_in_c(100000)
	case allocate:
		makesGarbage()
		readsClock()
	case signal:
		signalsItself()
	}
}

// The callback moves this goroutine's stack, which is new and small, while C code runs on it.
//
//go:noinline
func movesItsStack(done chan bool) {
	callsBack(growThenCallC)
	done <- true
}

func init() {
	kinds["callback"] = func() { callsBack(work) }
	kinds["nested"] = func() { callsBack(nestTwice) }
	kinds["runtime"] = func() { callsBack(allocate) }
	kinds["signal"] = func() { callsBack(signal) }
	kinds["empty"] = func() { callsBack(nothing) }
	kinds["thread"] = func() { C.visits_on_new_thread(nest) }
	kinds["moved"] = func() {
		done := make(chan bool)
		go movesItsStack(done)
		<-done
	}
}
