#include "runtime/dotnet/methods.h"

#include <xxhash.h>

#include "runtime/dotnet/debug_info.h"
#include "runtime/dotnet/pdb_search.h"
#include "runtime/dotnet/ready_to_run.h"

// A large service has a few hundred. Further ones are read for each method, and have no lines.
#define MAX_ASSEMBLIES 1024
// Enough for a million lines of source.
#define MAX_PDB_MEMORY (8 * MIB)
// Decoding this many takes about as long as a read.
#define LINES_PER_WORK 32
#define MAX_DYNAMIC_NAME_SIZE 256

#define METHOD_KIND_MASK 7
#define METHOD_IS_DYNAMIC 7
#define METHOD_ALIGNMENT 8
#define TOKEN_PART_BITS 12
#define TOKEN_PART_MASK 0xfff
#define DOS_SIGNATURE 0x5a4d
#define FIRST_IMAGE_WITH_BITS 16

// In version 8, a type has slots for some pointers. Two are fixed, and more follow its vtable.
#define TYPE_HAS_OWN_MODULE 0x10
#define TYPE_EARLIER_SLOTS 0xf
#define TYPE_FIRST_SLOT 48
#define TYPE_FIXED_SLOTS 2
#define TYPE_HAS_ONLY_SECOND_SLOT 2
#define VIRTUALS_IN_CHUNK 8

struct known_pdb {
    struct pdb *pdb; // NULL if there is none
};

void methods_forget(struct clr *clr)
{
    U64MAP_FOREACH (slot, &clr->assemblies)
        free(slot->value);
    U64MAP_FOREACH (slot, &clr->pdbs) {
        pdb_free(((struct known_pdb *)slot->value)->pdb);
        free(slot->value);
    }
    u64map_free(&clr->assemblies);
    u64map_free(&clr->pdbs);
    clr->pdb_memory = 0;
}

// A generic type may be loaded into the module of an argument. Version 8 then has its own module in
// a slot of the instance that shares its code.
static uint64_t module_of(struct clr *clr, uint64_t type)
{
    if (clr->layout.version > 8)
        return clr_pointer(clr, type, CLR_TYPE_MODULE);
    uint64_t canonical = clr_pointer(clr, type, CLR_TYPE_CANONICAL);
    if (canonical & 3)
        type = canonical & ~3ULL;
    unsigned flags = clr_field(clr, type, CLR_TYPE_FLAGS, sizeof(uint16_t));
    if (!(flags & TYPE_HAS_OWN_MODULE))
        return clr_pointer(clr, type, CLR_TYPE_MODULE);
    flags &= TYPE_EARLIER_SLOTS;
    uint64_t slot = flags == TYPE_HAS_ONLY_SECOND_SLOT ? 0 : __builtin_popcount(flags);
    if (slot >= TYPE_FIXED_SLOTS)
        slot +=
            howmany(clr_field(clr, type, CLR_TYPE_VIRTUALS, sizeof(uint16_t)), VIRTUALS_IN_CHUNK);
    return remote_pointer(&clr->remote, type + TYPE_FIRST_SLOT + slot * sizeof(uint64_t));
}

static uint64_t follow_to_base(struct clr *clr, void *module)
{
    uint64_t file = clr_pointer(clr, *(uint64_t *)module, CLR_MODULE_FILE);
    uint64_t loaded = clr_pointer(clr, clr_pointer(clr, file, CLR_FILE_IMAGE), CLR_IMAGE_LOADED);
    uint64_t base = clr_pointer(clr, loaded, CLR_LOADED_BASE);
    return base && remote_number(&clr->remote, base, sizeof(uint16_t)) == DOS_SIGNATURE ? base : 0;
}

// A module that can be unloaded may leave its address to another.
static bool find_assembly(struct clr *clr, uint64_t module, bool is_lasting,
                          struct assembly *assembly)
{
    const struct assembly *known = u64map_get(&clr->assemblies, module);
    if (known) {
        *assembly = *known;
        return true;
    }
    uint64_t base = clr->layout.offsets[CLR_MODULE_BASE] != CLR_UNKNOWN
                        ? clr_pointer(clr, module, CLR_MODULE_BASE)
                        : clr_probe(clr, CLR_MODULE_FILE, follow_to_base, &module);
    if (!base || !assembly_open(assembly, &clr->remote, base))
        return false;
    if (is_lasting && clr->assemblies.count < MAX_ASSEMBLIES)
        u64map_put(&clr->assemblies, module, xmemdup(assembly, sizeof(*assembly)));
    return true;
}

static const struct pdb *find_pdb(struct clr *clr, const struct assembly *assembly)
{
    if (!assembly->pdb_path)
        return NULL;
    uint64_t key = XXH3_64bits(assembly->pdb_id, PDB_ID_SIZE);
    struct known_pdb *known = u64map_get(&clr->pdbs, key);
    if (!known && clr->pdbs.count < MAX_ASSEMBLIES && clr->pdb_memory < MAX_PDB_MEMORY) {
        known = NEW(struct known_pdb);
        known->pdb = pdb_search(assembly, &clr->remote);
        clr->pdb_memory += known->pdb ? pdb_memory(known->pdb) : 0;
        u64map_put(&clr->pdbs, key, known);
    }
    return known ? known->pdb : NULL;
}

static void add_lines(struct clr *clr, const struct code_section *section,
                      const struct found_function *found, const line_list *il_lines,
                      line_list *lines)
{
    struct remote *remote = &clr->remote;
    uint64_t info = found->header ? remote_pointer(remote, found->header)
                                  : ready_to_run_debug_info(remote, section, found->first_index);
    if (info && found->header)
        info = debug_info_skip_extras(remote, info, clr->layout.version);
    bool has_bits =
        found->header ? clr->layout.version >= 10 : section->image.version >= FIRST_IMAGE_WITH_BITS;
    if (info)
        debug_info_map_lines(remote, info, has_bits ? BOUNDS_IN_BITS : BOUNDS_IN_NIBBLES, il_lines,
                             lines);
    vec_shrink(lines);
}

void methods_describe(struct clr *clr, const struct code_section *section,
                      const struct found_function *found, struct managed_code *code)
{
    uint64_t method = found->method;
    if ((clr_field(clr, method, CLR_METHOD_FLAGS, 1) & METHOD_KIND_MASK) == METHOD_IS_DYNAMIC) {
        char name[MAX_DYNAMIC_NAME_SIZE];
        remote_string(&clr->remote, clr_pointer(clr, method, CLR_METHOD_NAME), name, sizeof(name));
        code->function.name = *name ? xstrdup(name) : NULL;
        code->life = section->can_be_freed ? LIVES_ALONE : LIVES_FOREVER;
        return;
    }
    // Methods come in chunks, which hold what they have in common.
    uint64_t chunk = method - clr_field(clr, method, CLR_METHOD_INDEX, 1) * METHOD_ALIGNMENT -
                     clr->layout.offsets[CLR_CHUNK_SIZE];
    uint32_t row = (clr_field(clr, chunk, CLR_CHUNK_TOKEN, 2) & TOKEN_PART_MASK)
                       << TOKEN_PART_BITS |
                   (clr_field(clr, method, CLR_METHOD_TOKEN, 2) & TOKEN_PART_MASK);
    uint64_t type = clr_pointer(clr, chunk, CLR_CHUNK_TYPE);
    uint32_t type_row =
        clr_field(clr, type, CLR_TYPE_FLAGS, 4) >> (clr->layout.version > 8 ? 8 : 16);
    struct assembly assembly;
    AUTO_BUFFER name = {0};
    if (!find_assembly(clr, module_of(clr, type), !section->can_be_freed, &assembly) ||
        !assembly_name_method(&assembly, &clr->remote, type_row, row, &name))
        return;
    code->function.name = xstrdup(name.data);
    const struct pdb *pdb = find_pdb(clr, &assembly);
    AUTO_FREE line_list il_lines = {0};
    const char *file = pdb ? pdb_find_lines(pdb, row, &il_lines) : NULL;
    if (!file || !il_lines.count)
        return;
    code->function.file = xstrdup(file);
    code->function.start_line = il_lines.items[0].line;
    add_lines(clr, section, found, &il_lines, &code->lines);
    clr->remote.work += (il_lines.count + code->lines.count) / LINES_PER_WORK;
}
