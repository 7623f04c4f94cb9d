// What the namer and the names worker say to each other.
//
// A request is a `names_request`, then `count` offsets in rising order, with the file's descriptor.
// The worker may ask for debug files (debug_protocol.h) before it replies. A reply is a status byte
// and, after NAMES_DONE, answers that cover the first offsets, and perhaps others: a
// `names_answer`, then for each frame a `names_frame` and three strings, the name, the system name
// and the file.
//
// An empty request asks what the file is: NAMES_DONE is followed by a `debug_contents`.
#pragma once

#include "base/clock.h"
#include "object/stamp.h"

// Small enough that no request takes long, so that a timeout means a hang.
#define NAMES_MAX_OFFSETS 512
// Past this size a reply ends early, and the rest is asked for again.
#define NAMES_FULL_REPLY_SIZE (256 * KIB)
#define NAMES_MAX_REPLY_SIZE (8 * MIB)

// How much is tried for a file. Each time that it kills or hangs the worker, it moves down one.
enum names_effort {
    EFFORT_LINES,
    EFFORT_NAMES,
    EFFORT_BARE, // the file's own symbol tables, not demangled, and no look at its code
    EFFORT_NONE,
};

struct names_request {
    uint64_t file;
    struct file_stamp stamp;
    // The mapped part of the file. A debug file that stands in for its binary has no file offsets.
    uint64_t mapping_offset, mapping_size;
    uint8_t effort;
    uint8_t wants_all; // the other functions of the mapped part too, as far as a reply holds them
    uint8_t is_kernel;
    uint8_t reopens; // because there is a new debug file
    uint32_t count;
};

enum names_status {
    NAMES_DONE,
    NAMES_CHANGED, // the descriptor no longer holds the file that was mapped
    NAMES_NOT_ELF,
};

struct names_answer {
    uint64_t start;
    uint32_t size; // of the range of offsets that have this answer
    uint32_t frame_count;
    uint64_t function_start; // without frames, the offset of the function if that is known; or 0
};

struct names_frame {
    uint32_t line, column, start_line;
};
