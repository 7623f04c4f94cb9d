// The flame graph page when it is served, rather than saved with its data by write_html.
#pragma once

#include "report/formats.h"

// A page that asks its server for a timeline and for graphs.
void write_live_page(FILE *out);
// What page/model.js reads.
void write_graph_json(const struct call_tree *tree, const struct layout *layout, FILE *out);
// Its keys for the tracks, each after a comma; nothing for a tree without times. A second tree of
// the same samples needs no moments of its own.
void write_tracks_json(const struct call_tree *tree, bool with_moments, FILE *out);
