// What the path of a cgroup says about the processes in it, in cgroup v1 and v2 alike.
#pragma once

#include "process/labels.h"

#define CONTAINER_ID_LENGTH 64
#define SERVICE_NAME_SIZE 64
#define HEX_DIGITS "0123456789abcdef"
// Docker's short ids are this long, and no word is spelt with as many hex digits.
#define MIN_HASH_LENGTH 12

// Each is "" where it does not apply.
struct cgroup_facts {
    char systemd_unit[256];
    char container_id[CONTAINER_ID_LENGTH + 1];
    char service_name[SERVICE_NAME_SIZE]; // only if the path holds one that a person would know
};

struct cgroup_facts cgroup_path_parse(const char *path);
// Sets the labels that the path gives, which for the root are none.
void cgroup_path_label(const char *path, label_list *labels);

// Copies a name without the hashes and UUIDs in it. The result may be empty.
void service_name_clean(char out[SERVICE_NAME_SIZE], const char *name);
