// What the kernel tells about a loaded BPF program: bpf_prog_info, its arrays and its BTF.
#pragma once

#include <linux/bpf.h>

#include "base/error.h"

struct btf;

// The parts to read besides the plain fields.
enum bpf_info_parts {
    BPF_INFO_RANGES = 1 << 0,       // addresses, lengths and tags of the subprograms
    BPF_INFO_FUNCTIONS = 1 << 1,    // function records and BTF
    BPF_INFO_LINES = 1 << 2,        // line records and BTF
    BPF_INFO_MAPS = 1 << 3,         // map IDs
    BPF_INFO_INSTRUCTIONS = 1 << 4, // JITed and translated
};

// An array has the count that `fields` gives. It is NULL if it is empty, was not asked for, or is
// withheld, as addresses are under kptr_restrict.
struct bpf_info {
    struct bpf_prog_info fields;
    uint32_t *map_ids;
    uint64_t *jited_ksyms;
    uint32_t *jited_func_lens;
    uint8_t (*prog_tags)[BPF_TAG_SIZE];
    struct bpf_func_info *func_info;
    struct bpf_line_info *line_info;
    uint64_t *jited_line_info;
    uint8_t *jited_prog_insns, *xlated_prog_insns;
    struct btf *btf;
};

// Both need CAP_SYS_ADMIN, and give -ENOENT if there is no such program. The first steps `id` to
// the next one in use; start it at 0.
int bpf_info_next_id(uint32_t *id, struct error *error);
int bpf_info_read(uint32_t id, unsigned parts, struct bpf_info *info, struct error *error);
void bpf_info_free(struct bpf_info *info);

// A string of the program's BTF, or "".
const char *bpf_info_string(const struct bpf_info *info, uint32_t offset);
// The name of a subprogram, or "". The program itself is subprogram 0.
const char *bpf_info_function_name(const struct bpf_info *info, uint32_t index);
// The program's name, made whole through BTF where the kernel cut it to 15 characters.
const char *bpf_info_name(const struct bpf_info *info);
// A string to free: what kallsyms calls a subprogram.
char *bpf_info_symbol(const struct bpf_info *info, uint32_t index);
