// What a batch holds behind its public face.
#pragma once

#include <profd/profd.h>

#include "base/vec.h"
#include "object/elf_file.h"
#include "process/mapped_file.h"

#define VDSO_PATH "[vdso]"

struct hex_build_id {
    char text[2 * MAX_BUILD_ID_SIZE + 1];
};

struct batch_file {
    struct profd_file public;
    struct mapped_file_request request; // how to open it
    struct hex_build_id build_id;
    char path[];
};

// Returns a descriptor for reading or a negative errno.
int batch_file_open(const struct batch_file *file, struct stat *status);

struct batch {
    struct profd_batch public;
    VEC(struct profd_file *) files;
    struct profd_address addresses[];
};

struct batch *batch_new(size_t count);
// The request is copied, with its path.
struct batch_file *batch_add_file(struct batch *batch, const struct mapped_file_request *request);
