// The source of heap profiles. It starts without any probes, and is given files as they are found.
#pragma once

#include "sample/breakpoints.h"
#include "sample/source.h"
#include "site/heap_traits.h"

struct heap_source;
typedef VEC(pid_t) pid_list;

struct source *heap_source_new(bool continuous, struct error *error);
struct heap_source *heap_source_of(const struct source *source);

// The rest is for one thread at a time, once the sampler has started. It may wait for as long as a
// file or a process's lock holds it up.

// Appends a live thread of each process that the sampler wants.
int heap_source_list_targets(struct heap_source *source, pid_list *threads);
bool heap_source_identify(struct heap_source *source, int fd, struct real_file *file);
// Whether any process maps the file. Only for one that is attached.
bool heap_source_is_mapped(struct heap_source *source, const struct real_file *file);
// `index` is below MAX_HEAP_FILES, and not in use. The descriptor stays the caller's.
int heap_source_attach(struct heap_source *source, unsigned index, int fd,
                       const struct heap_traits *traits, struct error *error);
// What its processes hold is forgotten, as their frees are no longer seen.
void heap_source_detach(struct heap_source *source, unsigned index);
