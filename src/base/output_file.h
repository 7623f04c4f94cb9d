// A file that appears whole or not at all. Until it is committed it has no name, so neither an
// error nor `kill -9` leaves a torn file or harms the one it is to replace.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// On a file system without O_TMPFILE, and for an instant while replacing a file, the new one has a
// name that starts with this. A directory's owner may sweep such names after a crash.
#define OUTPUT_FILE_TEMPORARY_PREFIX ".profd-tmp-"

struct output_file;

// "-" is standard output; it, a pipe and a device are written in place. A symbolic link is
// followed. Fails now if the file could not be put there later. `mode` is subject to the umask.
struct output_file *output_file_open(const char *path, mode_t mode, struct error *error);
int output_file_fd(const struct output_file *file);
// Under sudo, makes the file the caller's.
void output_file_give_to_caller(struct output_file *file);
// Syncs the data, gives the file its name, and syncs the directory.
int output_file_commit(struct output_file *file, struct error *error);
// Discards the file unless it was committed.
void output_file_free(struct output_file *file);
DEFINE_CLEANUP(struct output_file *, output_file_free)
