// Handles 300 requests at once. One in a hundred waits for a lock, and then in a system call. It prints
// how many nanoseconds each of those took.
package main

import (
	"fmt"
	"sync"
	"syscall"
	"time"
)

var cache sync.RWMutex

//go:noinline
func awaitCache() {
	cache.RLock()
	cache.RUnlock()
}

// It blocks its thread.
//
//go:noinline
func awaitDisk() {
	left := syscall.NsecToTimespec(200e6)
	for syscall.Nanosleep(&left, &left) != nil {
	}
}

//go:noinline
func handle(request int) {
	if request%100 == 50 {
		awaitCache()
		awaitDisk()
	}
}

//go:noinline
func bystander(group *sync.WaitGroup) {
	awaitCache()
	group.Done()
}

func main() {
	time.Sleep(500 * time.Millisecond)
	var group sync.WaitGroup
	cache.Lock()
	group.Add(301)
	go bystander(&group)
	for i := 0; i < 300; i++ {
		go func(request int) {
			start := time.Now()
			handle(request)
			if request%100 == 50 {
				fmt.Println(time.Since(start).Nanoseconds())
			}
			group.Done()
		}(i)
	}
	time.Sleep(400 * time.Millisecond)
	cache.Unlock()
	group.Wait()
}
