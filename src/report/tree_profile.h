// A call tree as a profile again.
#pragma once

#include "report/call_tree.h"

// It has the shown side's values, the groups' labels and function names, but no addresses.
struct profile *call_tree_to_profile(const struct call_tree *tree);
