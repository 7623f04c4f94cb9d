// Finds an assembly's PDB: inside it, or beside its file. This can hang with a file system.
#pragma once

#include "runtime/dotnet/pdb.h"

// NULL if there is none.
struct pdb *pdb_search(const struct assembly *assembly, struct remote *remote);
