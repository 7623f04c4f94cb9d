// A descriptor of a mapped file, which threads share. The last to let go closes it.
#pragma once

#include <sys/types.h>

#include "object/stamp.h"

struct open_file {
    int fd;
    int root;    // of the container that it was found in, where its debug file may be; or -1
    uid_t owner; // of the original, if this is a copy
    struct file_stamp stamp;
    bool is_elf;
    bool is_copy;        // a memfd with the contents that the file had
    bool close_can_hang; // FUSE asks its server
    _Atomic int references;
};

// These read from the file, so they can hang with its file system. They return NULL on failure.

// Whether the file begins as an ELF file does, or cannot be read. Any other holds a JIT's code.
bool fd_may_be_elf(int fd);
// Takes the descriptor, also on failure.
struct open_file *open_file_new(int fd);
struct open_file *open_file_copy(const struct open_file *file);
struct open_file *open_file_from_bytes(const void *bytes, size_t size);
// An O_PATH descriptor of a process's root; -1 if that is this process's own, or on failure.
int open_foreign_root(pid_t pid);

struct open_file *open_file_ref(struct open_file *file);
// Accepts NULL, and never blocks.
void open_file_unref(struct open_file *file);
