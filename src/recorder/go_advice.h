// What follows the name of a Go program that gives no heap samples.
#pragma once

#define GO_UNSAMPLED_ADVICE                                                                        \
    "is a Go program whose runtime takes no heap samples: have it import net/http/pprof, or call " \
    "pprof.Lookup(\"heap\")"
#define GO_UNREADABLE_ADVICE                                                                       \
    "is a Go program whose heap samples profd cannot find: it reads those of Go 1.18 to 1.28"
