// With this file, the linker leaves the runtime's heap sampling on.
package main

import "runtime/pprof"

var _ = pprof.Lookup("heap")
