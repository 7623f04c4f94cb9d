// Downloads debug files from debuginfod servers. Each download is a child process, `profd fetch`,
// so that it can be left to run or be ended, and so that profd itself stays small.
#pragma once

#include "object/elf_file.h"

struct debuginfod;

enum download_state {
    DOWNLOAD_PENDING,
    DOWNLOAD_DONE,
    DOWNLOAD_FAILED,
};

// The URLs are copied.
struct debuginfod *debuginfod_new(const string_list *urls);
// Ends the downloads that are under way.
void debuginfod_free(struct debuginfod *client);
DEFINE_CLEANUP(struct debuginfod *, debuginfod_free)

// Starts the download unless that has been done, and never waits. Once it is done, `*path` is the
// file until the next call.
enum download_state debuginfod_poll(struct debuginfod *client, const struct build_id *id,
                                    const char **path);

// In the child: downloads from the servers that the environment names, and prints the path.
int debuginfod_fetch(const char *build_id, struct error *error);
