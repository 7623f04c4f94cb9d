// The sites that DWARF knows of.
#pragma once

#include "probe/dwarf_search.h"

// Appends them, and appends to `functions` where the ones that are not inlined start.
void dwarf_sites_find(const struct code *code, Dwarf *dwarf, struct name_match *match,
                      struct probe_sites *sites, address_list *functions);

// Names a function's site after its symbol, which tells clones and parts, and adds its points.
void site_describe_function(struct probe_site *site, const struct code *code,
                            const struct flow *flow);
