// Finds the files behind a profile that was recorded elsewhere, by build ID.
#pragma once

#include "worker/client/namer.h"

struct catalog;

// The namer and the directories must outlive the catalog.
struct catalog *catalog_new(struct namer *namer, const string_list *directories);
void catalog_free(struct catalog *catalog);
DEFINE_CLEANUP(struct catalog *, catalog_free)

// Finds the binary behind a mapping, or else its debug file, which can stand in for it. The
// descriptor becomes the caller's. The error says why there is neither.
int catalog_find(struct catalog *catalog, const struct profile *profile,
                 const struct profile_mapping *mapping, struct naming_file *file,
                 struct error *error);
// Leaves in a profile what catalog_find() needs to know a file that has no build ID.
void catalog_note_file(struct profile *profile, const char *path, const struct file_stamp *stamp);
