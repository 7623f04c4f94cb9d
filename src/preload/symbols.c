#include "preload/symbols.h"

#include <errno.h>
#include <link.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HIDDEN_VERSION 0x8000

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's, glibc's and musl's
__attribute__((visibility("hidden"))) extern const Elf64_Ehdr __ehdr_start;
#pragma weak _r_debug
__attribute__((weak)) extern struct r_debug *_dl_debug_addr;
// NOLINTEND(bugprone-reserved-identifier)

struct library {
    uintptr_t base;
    Elf64_Sym *symbols;
    const char *names;
    const uint16_t *versions; // may be NULL, as may either table of hashes
    const uint32_t *gnu_hashes, *hashes;
};

static uintptr_t distance(uintptr_t address, const void *other)
{
    return address > (uintptr_t)other ? address - (uintptr_t)other : (uintptr_t)other - address;
}

// glibc adds the base to an entry where it can write, and musl never does.
static void *table_of(uintptr_t base, const Elf64_Dyn *entry)
{
    uintptr_t address = entry->d_un.d_ptr;
    return (void *)(address +
                    (distance(address + base, entry) < distance(address, entry) ? base : 0));
}

static struct library read_library(uintptr_t base, const Elf64_Dyn *entry)
{
    struct library library = {.base = base};
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        void *table = table_of(base, entry);
        library.symbols = entry->d_tag == DT_SYMTAB ? table : library.symbols;
        library.names = entry->d_tag == DT_STRTAB ? table : library.names;
        library.versions = entry->d_tag == DT_VERSYM ? table : library.versions;
        library.gnu_hashes = entry->d_tag == DT_GNU_HASH ? table : library.gnu_hashes;
        library.hashes = entry->d_tag == DT_HASH ? table : library.hashes;
    }
    return library;
}

static bool defines_at(const struct library *library, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &library->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || !symbol->st_value ||
        (library->versions && library->versions[index] & HIDDEN_VERSION))
        return false;
    const char *other = library->names + symbol->st_name;
    for (; *name && *name == *other; name++)
        other++;
    return *name == *other;
}

// These two give the symbol's index, or 0.
static uint32_t search_gnu_hashes(const struct library *library, const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    const uint32_t *head = library->gnu_hashes, *buckets = head + 4 + 2 * (size_t)head[2];
    const uint32_t *chains = buckets + head[0] - head[1];
    for (uint32_t index = head[0] ? buckets[hash % head[0]] : 0; index; index++) {
        if ((chains[index] | 1) == (hash | 1) && defines_at(library, index, name))
            return index;
        if (chains[index] & 1)
            break;
    }
    return 0;
}

static uint32_t search_hashes(const struct library *library, const char *name)
{
    uint32_t hash = 0;
    for (const char *letter = name; *letter; letter++) {
        hash = hash * 16 + (uint8_t)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0xfffffff;
    }
    const uint32_t *buckets = library->hashes + 2, *chains = buckets + library->hashes[0];
    uint32_t index = library->hashes[0] ? buckets[hash % library->hashes[0]] : 0;
    while (index && !defines_at(library, index, name))
        index = chains[index];
    return index;
}

static Elf64_Sym *find(const struct library *library, const char *name)
{
    if (!library->symbols || !library->names)
        return NULL;
    uint32_t index = library->gnu_hashes ? search_gnu_hashes(library, name)
                     : library->hashes   ? search_hashes(library, name)
                                         : 0;
    return index ? &library->symbols[index] : NULL;
}

static void *address_of(const struct library *library, const Elf64_Sym *symbol)
{
    void *address = (void *)(library->base + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC)
        return address;
    return ((void *(*)(uint64_t, void *))address)(getauxval(AT_HWCAP), NULL);
}

static const struct r_debug *list_of_program(void)
{
    const Elf64_Phdr *segments = (const void *)getauxval(AT_PHDR);
    uintptr_t base = 0;
    const Elf64_Dyn *entry = NULL;
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        if (segments[i].p_type == PT_PHDR)
            base = (uintptr_t)segments - segments[i].p_vaddr;
        if (segments[i].p_type == PT_DYNAMIC)
            entry = (const void *)(base + segments[i].p_vaddr);
    }
    while (entry && entry->d_tag != DT_NULL && entry->d_tag != DT_DEBUG)
        entry++;
    return entry && entry->d_tag == DT_DEBUG ? (const void *)entry->d_un.d_ptr : NULL;
}

// The list that debuggers read. A sanitizer hooks dl_iterate_phdr(), and allocates before that
// works.
static const struct link_map *first_library(void)
{
    const struct r_debug *list = &_dl_debug_addr ? _dl_debug_addr : &_r_debug;
    // Some programs define that name by mistake.
    if (!list || !list->r_map)
        list = list_of_program();
    return list ? list->r_map : NULL;
}

void symbols_find_next(const char *const *names, struct definition *found, size_t count)
{
    const struct link_map *entry = first_library();
    for (; entry && entry->l_ld != _DYNAMIC; entry = entry->l_next) {
        struct library library = read_library(entry->l_addr, entry->l_ld);
        for (size_t i = 0; i < count; i++)
            found[i].is_shadowed |= find(&library, names[i]) != NULL;
    }
    while (entry && (entry = entry->l_next)) {
        struct library library = read_library(entry->l_addr, entry->l_ld);
        bool is_allocator = find(&library, "malloc");
        for (size_t i = 0; i < count; i++) {
            const Elf64_Sym *symbol = found[i].address ? NULL : find(&library, names[i]);
            if (!symbol)
                continue;
            found[i].address = address_of(&library, symbol);
            found[i].is_in_allocator = is_allocator;
        }
    }
}

// Both loaders pass over a symbol whose value is 0. The table is in the first segment, which has no
// code.
void symbols_withdraw(const char *const *names, const struct definition *found, size_t count)
{
    uintptr_t base = (uintptr_t)&__ehdr_start;
    const Elf64_Phdr *segment = (const void *)(base + __ehdr_start.e_phoff);
    while (segment->p_type != PT_LOAD)
        segment++;
    struct library own = read_library(base, _DYNAMIC);
    int saved_errno = errno;
    if (segment->p_flags == PF_R && (uintptr_t)own.symbols - base < segment->p_memsz &&
        syscall(SYS_mprotect, base, segment->p_memsz, (long)(PROT_READ | PROT_WRITE)) == 0) {
        for (size_t i = 0; i < count; i++) {
            Elf64_Sym *symbol = found[i].is_in_allocator ? NULL : find(&own, names[i]);
            if (symbol)
                symbol->st_value = 0;
        }
        syscall(SYS_mprotect, base, segment->p_memsz, (long)PROT_READ);
    }
    errno = saved_errno;
}
