// A call tree as a profile again.
#pragma once

#include "report/call_tree.h"

// It has the shown side's values, the groups' labels, and functions with their files and binaries,
// but no addresses or lines. The tree must be finished.
struct profile *call_tree_to_profile(const struct call_tree *tree);
