// The vdso has no file, so its image is copied into one.
#pragma once

#include "object/open_file.h"
#include "process/maps.h"

// May block on the process's lock. NULL on failure.
struct open_file *vdso_open(pid_t thread, const struct maps_entry *mapping);
// A stamp that is equal for equal images.
struct file_stamp vdso_stamp(const struct open_file *image);
