// Does each kind of work that its arguments name, for a moment.
package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

const moment = 400 * time.Millisecond

var (
	sink  uint64
	kept  [][]*int
	kinds = map[string]func(){
		"leaf":      callsLeaf,
		"clock":     readsClock,
		"garbage":   makesGarbage,
		"deep":      func() { descends(1500) },
		"growth":    growsStacks,
		"scheduler": yields,
		"signals":   signalsItself,
	}
)

// It has no frame, so frame pointers would skip its caller.
//
//go:noinline
func frameless(value uint64) uint64 {
	for i := 0; i < 100; i++ {
		value = mixed(value)
	}
	return value
}

// It is inlined with a loop of its own: an emulated CPU takes interrupts only where a jump lands.
func mixed(value uint64) uint64 {
	for i := 0; i < 100; i++ {
		value = value*31 ^ value>>7
	}
	return value
}

//go:noinline
func callsLeaf() {
	sink += frameless(sink)
}

//go:noinline
func readsClock() {
	for i := 0; i < 1000; i++ {
		sink += uint64(time.Now().Nanosecond())
	}
}

//go:noinline
func makesGarbage() {
	kept = append(kept[len(kept)/200*100:], make([]*int, 10000))
	for i := range kept[len(kept)-1] {
		kept[len(kept)-1][i] = new(int)
	}
}

//go:noinline
func descends(depth int) {
	var ballast [8]uint64
	if depth == 0 {
		for i := 0; i < 100; i++ {
			callsLeaf()
		}
	} else {
		descends(depth - 1)
	}
	ballast[sink%8]++
	sink += ballast[depth%8]
}

//go:noinline
func needsRoom(depth int) {
	var ballast [64]uint64
	if depth > 0 {
		needsRoom(depth - 1)
	}
	ballast[sink%64]++
	sink += ballast[depth]
}

func growsStacks() {
	done := make(chan bool)
	go func() {
		needsRoom(40)
		done <- true
	}()
	<-done
}

func yields() {
	for i := 0; i < 100; i++ {
		runtime.Gosched()
	}
}

// The runtime takes this signal for a request to preempt, and finds that there is none.
//
//go:noinline
func signalsItself() {
	for i := 0; i < 100; i++ {
		thread, _, _ := syscall.RawSyscall(syscall.SYS_GETTID, 0, 0, 0)
		syscall.RawSyscall(syscall.SYS_TKILL, thread, uintptr(syscall.SIGURG), 0)
	}
}

func main() {
	for _, kind := range os.Args[1:] {
		for start := time.Now(); time.Since(start) < moment; {
			kinds[kind]()
		}
	}
}
