// Works under pprof labels that tell which function runs, for the given number of seconds.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var sum int

func spin() {
	for end := time.Now().Add(time.Millisecond); time.Now().Before(end); {
		for i := 0; i < 2000; i++ {
			sum += i
		}
	}
}

//go:noinline
func traced() { spin() }

//go:noinline
func blocked() { syscall.Nanosleep(&syscall.Timespec{Nsec: 1000000}, nil) }

//go:noinline
func forging() { spin() }

//go:noinline
func crowded() { spin() }

//go:noinline
func plain() { spin() }

func under(work func(), labels ...string) {
	pprof.Do(context.Background(), pprof.Labels(labels...), func(context.Context) { work() })
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	var many []string
	for i := 0; i < 14; i++ {
		many = append(many, fmt.Sprint("key", i), fmt.Sprint("value", i))
	}
	for start, n := time.Now(), 1; time.Since(start).Seconds() < seconds; n++ {
		trace, span := fmt.Sprintf("AB%030x", n), fmt.Sprintf("%016x", n)
		under(func() { traced(); blocked() }, "trace_id", trace, "span_id", span,
			"route", "/cart", "user", "ada@example.com")
		under(forging, "pid", "1", "namespace", "kube-system", "state", "running", "zone", "mine",
			"trace_id", "not an id", "long", strings.Repeat("x", 256), "bytes", "\xff")
		under(crowded, many...)
		plain()
	}
}
