// From the runtime's description of a method to its name, file and lines.
#pragma once

#include "runtime/dotnet/clr.h"

// Sets what can be found of the code's `function` and `lines`, and its `life` if it is dynamic.
void methods_describe(struct clr *clr, const struct code_section *section,
                      const struct found_function *found, struct managed_code *code);
// Frees the assemblies and their PDBs.
void methods_forget(struct clr *clr);
