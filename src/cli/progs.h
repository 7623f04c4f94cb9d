// The ways in which `profd progs` shows BPF programs.
#pragma once

#include "base/units.h"
#include "base/vec.h"
#include "symbol/bpf_info.h"

struct progs_listing {
    VEC(struct bpf_info) programs;
    uint64_t duration; // if not 0, the programs' counters cover only this time
};

void progs_print_table(const struct progs_listing *listing);
void progs_print_details(const struct bpf_info *program, uint64_t duration);
void progs_print_json(const struct progs_listing *listing);

// The name that bpftool uses, or the number of a type that libbpf does not know.
struct short_text progs_type_name(const struct bpf_info *program);
