// The daemon's settings. One table makes each a config key, a variable, a flag and a line of help.
#pragma once

#include "output/store.h"
#include "output/upload_settings.h"
#include "recorder/settings.h"

#define DAEMON_DEFAULT_CONFIG "/etc/profd/profd.conf"

struct daemon_settings {
    char *config;
    bool check;

    struct recorder_settings recorder;
    char *host;
    string_list all_labels; // that of `host`, then the recorder's, which win
    bool off_cpu, memory;
    uint64_t interval;
    char *dir;
    struct store_limits limits;
    struct upload_settings upload;
    char *listen;
    char *listen_token_file;
};

extern const struct option_spec DAEMON_FLAGS[];
// All but --config and --check.
#define DAEMON_KEYS (DAEMON_FLAGS + 2)

// The defaults, then the config files, then the environment, then the flags in `argv`, which starts
// at the command's name. Also checks that the files that they name can be read.
struct daemon_settings *daemon_settings_load(char **argv, struct error *error);
void daemon_settings_free(struct daemon_settings *settings);
DEFINE_CLEANUP(struct daemon_settings *, daemon_settings_free)

// As a config file, with the secrets hidden.
void daemon_settings_print(const struct daemon_settings *settings, FILE *out);
bool daemon_settings_record_alike(const struct daemon_settings *a, const struct daemon_settings *b);
// Its lists and texts are borrowed.
struct recorder_settings daemon_settings_for_recorder(const struct daemon_settings *settings);
