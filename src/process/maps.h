// The mappings of a running process, from PROCMAP_QUERY or from the text of /proc/PID/maps, with
// equal results. Reading takes the process's mmap lock, so it can block.
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/macros.h"
#include "process/maps_source.h"

// The most that PROCMAP_QUERY returns.
#define MAPS_BUILD_ID_SIZE 20

struct maps_entry {
    uint64_t start, end, offset, inode;
    dev_t device;
    bool is_executable, is_writable;
    bool is_moved;    // not the kernel's entry, but one for a copy of the file; see moved_code.h
    const char *path; // a label, not a way to the file; "" for anonymous memory
};

// Return false to stop. The entry holds only during the call.
typedef bool maps_visitor(void *context, const struct maps_entry *entry);

// The functions that return int give a negative errno on failure.

// Opens the maps of a process or of one of its threads. The descriptor is bound to the address
// space, so it is of no use after an exec.
int maps_open(pid_t id);
// Visits the mappings from the lowest up. -ENOTTY if MAPS_QUERY is not supported.
int maps_read(int fd, enum maps_source source, bool only_executable, maps_visitor *visit,
              void *context);

struct maps_answer {
    struct maps_entry entry; // its path points into this struct
    char path[PATH_MAX];
    uint8_t build_id[MAPS_BUILD_ID_SIZE];
    size_t build_id_size; // 0 if there is none or it cannot be read
};

enum maps_query_flag {
    MAPS_ONLY_EXECUTABLE = 0x04,
    MAPS_OR_NEXT = 0x10,
    MAPS_WITH_BUILD_ID = 0x1000,
};

// Asks for the mapping at one address. -ENOENT if there is none.
int maps_query(int fd, uint64_t address, unsigned flags, struct maps_answer *answer);
bool maps_query_is_supported(void);

// Parses one line of the text, which it changes and which the entry's path points into.
bool maps_parse_line(char *line, struct maps_entry *entry);
