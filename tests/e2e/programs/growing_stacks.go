// Recurses in several goroutines, so that their stacks move while calls are open.
package main

import (
	"runtime"
	"sync"
)

//go:noinline
func descend(depth int) int {
	var room [256]int
	room[depth%len(room)] = depth
	if depth == 1 {
		runtime.Gosched()
		return 1
	}
	return descend(depth-1) + room[depth%len(room)]
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			if descend(100) != 5050 {
				panic("wrong sum")
			}
		}()
	}
	group.Wait()
}
