// Turns nodes of a flow into the points of a site.
#pragma once

#include "probe/flow.h"

// Adds a point at the node, or at a neighbour that runs exactly as often if the node cannot take a
// probe. With no such neighbour, the site is marked instead.
void site_add_point(struct probe_site *site, const struct code *code, const struct flow *flow,
                    uint32_t node, enum point_role role);
// Sorts the points, drops repeats, and makes their frame rules agree.
void site_finish_points(struct probe_site *site);
// Adds the entry and exits of a whole function, and those of the functions that it ends by
// jumping to.
void site_add_function_points(struct probe_site *site, const struct code *code,
                              const struct flow *flow);
// Adds the exits that follow from a node that leaves the function.
void site_add_departure(struct probe_site *site, const struct code *code, const struct flow *flow,
                        uint32_t node);
// At a node that leaves the function. False if a call may go on from there, so that it gets none.
bool site_add_last_exit(struct probe_site *site, const struct code *code, const struct flow *flow,
                        uint32_t node);
