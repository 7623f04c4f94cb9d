// Given a count, prints what the Go runtime says about random addresses in this program's code.
package main

import (
	"debug/elf"
	"encoding/json"
	"math/rand"
	"os"
	"reflect"
	"runtime"
	"strconv"
)

// For go_cgo.go, which adds to it.
var kinds = map[string]func(){}

type answer struct {
	Address   uint64 // in the file
	Innermost []any
	Entry     uint64 // of the physical function
	Frames    [][]any
}

func describe(pc uintptr) (answer, bool) {
	function := runtime.FuncForPC(pc)
	if function == nil {
		return answer{}, false
	}
	file, line := function.FileLine(pc)
	// Padding has no line, and the runtime does not know the name of its very first function.
	if line <= 0 || runtime.FuncForPC(function.Entry()).Name() == "" {
		return answer{}, false
	}
	result := answer{Innermost: []any{function.Name(), file, line}, Frames: [][]any{}}
	result.Entry = uint64(function.Entry())
	if runtime.Version() < "go1.21" {
		return result, true
	}
	// Since Go 1.21 this adds the callers that are inlined, if another return address follows.
	frames := runtime.CallersFrames([]uintptr{pc + 1, 0})
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Entry == function.Entry() {
			result.Frames = append(result.Frames, []any{frame.Function, frame.File, frame.Line})
		}
	}
	return result, true
}

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	self, err := elf.Open("/proc/self/exe")
	if err != nil {
		panic(err)
	}
	text := self.Section(".text")
	bias := loadBias(self)
	random := rand.New(rand.NewSource(1))
	out := json.NewEncoder(os.Stdout)
	for count > 0 {
		address := text.Addr + uint64(random.Int63n(int64(text.Size)))
		if result, ok := describe(uintptr(address + bias)); ok {
			result.Address = address
			result.Entry -= bias
			_ = out.Encode(result)
			count--
		}
	}
}

// The kernel tells where the entry point is in memory.
func loadBias(self *elf.File) uint64 {
	const atEntry = 9
	vector, _ := os.ReadFile("/proc/self/auxv")
	word := int(reflect.TypeOf(uintptr(0)).Size())
	read := func(at int) (value uint64) {
		for i := word - 1; i >= 0; i-- {
			value = value<<8 | uint64(vector[at+i])
		}
		return value
	}
	for at := 0; ; at += 2 * word {
		if read(at) == atEntry {
			return read(at+word) - self.Entry
		}
	}
}
