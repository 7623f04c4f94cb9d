// Goroutines that wait in known places. The first argument names a scene, which begins when a line
// comes on standard input, and prints what it measured itself.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var length time.Duration
var group sync.WaitGroup

func start(name string, work func()) {
	group.Add(1)
	go func() {
		began := time.Now()
		work()
		fmt.Println(name, time.Since(began).Seconds())
		group.Done()
	}()
}

//go:noinline
func wantLock(lock *sync.Mutex) {
	lock.Lock() // line of lock
	lock.Unlock()
}

//go:noinline
func holdLock(lock *sync.Mutex) {
	time.Sleep(length)
	lock.Unlock()
}

//go:noinline
func readPipe(pipe io.Reader) {
	pipe.Read(make([]byte, 1))
}

//go:noinline
func sleepInKernel() {
	for left := syscall.NsecToTimespec(int64(length)); syscall.Nanosleep(&left, &left) != nil; {
	}
}

//go:noinline
func receive(channel chan int) {
	<-channel
}

//go:noinline
func descend(depth int, channel chan int) {
	if depth > 0 {
		descend(depth-1, channel)
	} else {
		receive(channel)
	}
}

//go:noinline
func later() {
	time.Sleep(length)
}

func waits() {
	var lock sync.Mutex
	lock.Lock()
	channel := make(chan int)
	reader, writer, _ := os.Pipe()
	labels := pprof.Labels("trace_id", "0af7651916cd43dd8448eb211c80319c", "route", "/cart")
	pprof.Do(context.Background(), labels, func(context.Context) {
		start("main.wantLock", func() { wantLock(&lock) })
	})
	start("main.holdLock", func() { holdLock(&lock) })
	start("main.readPipe", func() { readPipe(reader) })
	start("main.sleepInKernel", sleepInKernel)
	start("main.receive", func() { descend(100, channel) })
	time.Sleep(length)
	writer.Close()
	close(channel)
	start("main.later", later)
}

var sink int

//go:noinline
func step(n int) int {
	for i := 0; i < 1000; i++ {
		n = n*31 + i
	}
	return n
}

//go:noinline
func spin() {
	for began := time.Now(); time.Since(began) < length; {
		for i := 0; i < 100; i++ {
			sink = step(sink)
		}
	}
}

func crowd() {
	runtime.GOMAXPROCS(1)
	for i := 0; i < 3; i++ {
		start("main.spin", spin)
	}
}

//go:noinline
func leftInner(channel chan int) { channel <- 1 }

//go:noinline
func rightInner(channel chan int) { channel <- 2 }

//go:noinline
func left(channel chan int) { leftInner(channel) }

//go:noinline
func right(channel chan int) { rightInner(channel) }

// Short goroutines go back and forth between two stacks of one depth, which the collector moves.
func churn() {
	channel := make(chan int)
	go func() {
		for range channel {
		}
	}()
	go func() {
		for ; ; time.Sleep(5 * time.Millisecond) {
			runtime.GC()
		}
	}()
	for began := time.Now(); time.Since(began) < length; group.Wait() {
		for i := 0; i < 20; i++ {
			group.Add(1)
			go func() {
				for j := 0; j < 50; j++ {
					left(channel)
					right(channel)
				}
				group.Done()
			}()
		}
	}
}

// A goroutine that ends while it is locked takes its thread with it.
func threads() {
	for began := time.Now(); time.Since(began) < length; {
		done := make(chan bool)
		go func() {
			runtime.LockOSThread()
			done <- true
		}()
		<-done
	}
}

func main() {
	length, _ = time.ParseDuration(os.Args[2])
	idle := make(chan int)
	if len(os.Args) > 3 {
		count, _ := strconv.Atoi(os.Args[3])
		for i := 0; i < count; i++ {
			go descend(3, idle)
		}
	}
	if os.Getenv("TICKS") != "" {
		go func() {
			for range time.Tick(5 * time.Millisecond) {
			}
		}()
	}
	input := bufio.NewReader(os.Stdin)
	fmt.Println("ready")
	input.ReadString('\n')
	scenes := map[string]func(){"waits": waits, "crowd": crowd, "churn": churn, "idle": later,
		"threads": threads}
	scenes[os.Args[1]]()
	group.Wait()
	fmt.Println("done")
	input.ReadString('\n')
}
