// Writes a CPU and a heap profile of itself with Go's own profiler.
package main

import (
	"compress/flate"
	"encoding/json"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"syscall"
)

func cpuMilliseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() / 1e6
}

func nest(depth int) any {
	if depth == 0 {
		return "leaf"
	}
	return map[string]any{"left": nest(depth - 1), "right": nest(depth - 1)}
}

func main() {
	cpu, _ := os.Create(os.Args[1])
	pprof.StartCPUProfile(cpu)
	for cpuMilliseconds() < 400 {
		writer, _ := flate.NewWriter(io.Discard, 6)
		json.NewEncoder(writer).Encode(nest(10))
		writer.Close()
	}
	pprof.StopCPUProfile()
	runtime.GC()
	heap, _ := os.Create(os.Args[2])
	pprof.Lookup("allocs").WriteTo(heap, 0)
}
