// The store's folders and files on disk, which no other user may be able to read or replace.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "output/store_entry.h"

// -EPERM unless each folder and link on the way to that place can be changed only by root, by this
// process's user, by the caller of sudo and by the service's user.
int store_folder_check(const char *directory, enum store_place place, struct error *error);
// The same, but creates the folders that are missing.
int store_folder_make(const char *directory, enum store_place place, struct error *error);
// Writes and syncs a file, which appears whole or not at all. `size`, unless NULL, gets the space
// that it takes.
int store_folder_write(const char *path, const struct buffer *bytes, uint64_t *size,
                       struct error *error);
void store_folder_sync(const char *path);
