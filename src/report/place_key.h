// What stays the same in a file's path from one version of a program to the next.
#pragma once

#include "base/buffer.h"

// Appends the key. Two paths with one key are taken for one file.
void place_key_append(const char *path, bool is_binary, struct buffer *key);
