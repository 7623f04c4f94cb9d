// An assembly's PE image, as it lies in a process: the names of its methods, and the way to its
// PDB.
#pragma once

#include "base/buffer.h"
#include "runtime/dotnet/metadata.h"

#define PDB_ID_SIZE 20

struct assembly {
    uint64_t base;
    struct metadata metadata;
    uint8_t pdb_id[PDB_ID_SIZE];
    uint64_t pdb_path;          // the address of the path that the compiler wrote to, or 0
    struct extent embedded_pdb; // may be empty
};

bool assembly_open(struct assembly *assembly, struct remote *remote, uint64_t base);
// Adds a name such as "Shop.Cart+Line.Price". Fails unless that row of a type owns the method's.
bool assembly_name_method(const struct assembly *assembly, struct remote *remote, uint32_t type,
                          uint32_t method, struct buffer *name);
