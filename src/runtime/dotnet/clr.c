#include "runtime/dotnet/clr.h"

#include "base/clock.h"
#include "runtime/dotnet/methods.h"
#include "runtime/dotnet/ready_to_run.h"

// The runtime finds a section through five levels, each for 8 bits of an address.
#define MAP_LEVELS 5
#define MAP_CHUNK_BITS 17
#define MAX_FRAGMENTS 64
// A large service has a few hundred.
#define MAX_SECTIONS 2048
#define SECTION_IS_COLLECTIBLE 1
#define SECTION_IS_HEAP 2
#define SECTION_IS_STUBS 4

// A word of a heap's map has a nibble for each 32 bytes, with the start of a method in them.
#define MAP_WORD_SPAN 256
#define MAP_NIBBLE_SPAN 32
#define CODE_ALIGNMENT 4
#define LAST_START_NIBBLE 8
// Before version 10 the map must be searched backward, here for a method of up to a MiB.
#define MAP_WORDS_AT_ONCE 128
#define MAX_MAP_READS 32
// In place of a header, a stub has a small number.
#define LAST_STUB_KIND 0xf

// These are in no descriptor. The sum in a HostCodeHeap grows by each block that it frees.
#define HEAP_OWNER_OFFSET 8
#define FREED_BYTES_OFFSET 48

#define MAX_FUNCTIONS_OF_METHOD 65536
// That of x86-64 never has more. On arm64 it takes a function with a hundred epilogues.
#define MAX_UNWIND_DATA_SIZE 516
#define MAX_FUNCTION_SIZE (16 * MIB)
// The fields that are looked for lie within about 1,200 bytes, and take about 400 reads to find.
#define MAX_PROBED_OFFSET 2048
#define MAX_PROBE_WORK 8192
#define ENTRIES_AT_ONCE 256
#define MAX_ENTRY_SIZE 12
// Write barriers, and the stubs that count calls, have pages that are in no section.
#define STUB_PAGE_SIZE (4 * KIB)

void clr_free(struct clr *clr)
{
    if (!clr)
        return;
    methods_forget(clr);
    vec_free(&clr->sections);
    free(clr);
}

uint64_t clr_probe(struct clr *clr, enum clr_field field,
                   uint64_t (*follow)(struct clr *clr, void *context), void *context)
{
    uint16_t *offset = &clr->layout.offsets[field];
    if (*offset != CLR_UNKNOWN)
        return follow(clr, context);
    uint64_t limit = clr->remote.work + MAX_PROBE_WORK;
    for (*offset = 0; *offset < MAX_PROBED_OFFSET && clr->remote.work < limit;
         *offset += sizeof(uint64_t)) {
        uint64_t found = follow(clr, context);
        if (found)
            return found;
    }
    *offset = CLR_UNKNOWN;
    return 0;
}

uint32_t clr_count_functions(struct clr *clr, uint64_t table, uint32_t count, uint64_t offset)
{
    const size_t size = clr->machine->entry_size, run = ENTRIES_AT_ONCE * size;
    size_t runs = COUNT_LEADING(
        i, count ? (count - 1) / ENTRIES_AT_ONCE : 0,
        remote_number(&clr->remote, table + (i + 1) * run, sizeof(uint32_t)) <= offset);
    size_t skipped = runs * ENTRIES_AT_ONCE, left = MIN(count - skipped, ENTRIES_AT_ONCE);
    uint32_t words[ENTRIES_AT_ONCE * MAX_ENTRY_SIZE / sizeof(uint32_t)];
    if (remote_read(&clr->remote, table + runs * run, words, left * size).failed)
        return 0;
    return skipped + COUNT_LEADING(i, left, words[i * size / sizeof(*words)] <= offset);
}

// ---- Sections ----

static uint64_t look_up_section(struct clr *clr, uint64_t address)
{
    // The lowest bit of a link tells whether its target can be freed.
    uint64_t link = remote_pointer(&clr->remote, clr->debugger_table);
    for (int level = MAP_LEVELS - 1; link && level >= 0; level--) {
        uint8_t index = address >> (MAP_CHUNK_BITS + 8 * level);
        link = remote_pointer(&clr->remote, link + index * sizeof(link)) & ~1ULL;
    }
    for (size_t i = 0; link && i < MAX_FRAGMENTS; i++) {
        if (clr_pointer(clr, link, CLR_FRAGMENT_BEGIN) <= address &&
            address < clr_pointer(clr, link, CLR_FRAGMENT_END))
            return clr_pointer(clr, link, CLR_FRAGMENT_SECTION);
        link = clr_pointer(clr, link, CLR_FRAGMENT_NEXT) & ~1ULL;
    }
    return 0;
}

static bool read_section(struct clr *clr, uint64_t at, struct code_section *section)
{
    uint32_t flags = clr_field(clr, at, CLR_SECTION_FLAGS, sizeof(flags));
    *section = (struct code_section){.start = clr_pointer(clr, at, CLR_SECTION_BEGIN),
                                     .end = clr_pointer(clr, at, CLR_SECTION_END),
                                     .can_be_freed = flags & SECTION_IS_COLLECTIBLE,
                                     .holds_stubs = flags & SECTION_IS_STUBS};
    if (!(flags & SECTION_IS_HEAP))
        return section->holds_stubs ||
               ready_to_run_open(clr, clr_pointer(clr, at, CLR_SECTION_MODULE), section);
    uint64_t heap = clr_pointer(clr, at, CLR_SECTION_HEAP);
    section->heap.owner = remote_pointer(&clr->remote, heap + HEAP_OWNER_OFFSET);
    section->heap.base = clr_pointer(clr, heap, CLR_HEAP_BASE);
    section->heap.map = clr_pointer(clr, heap, CLR_HEAP_MAP);
    return section->heap.map;
}

// One that can be freed is kept only to tell that its successor has not always been there.
static void keep_section(struct clr *clr, struct code_section *section)
{
    bool is_new = true;
    section->found_at = clock_monotonic();
    VEC_FOREACH (old, &clr->sections) {
        if (old->start < section->end && section->start < old->end)
            section->known_from = clock_monotonic();
        is_new &= !(section->can_be_freed && old->can_be_freed && old->start == section->start);
    }
    if (is_new && clr->sections.count < MAX_SECTIONS)
        vec_push(&clr->sections, *section);
}

static const struct code_section *lasting_section(const struct clr *clr, uint64_t address)
{
    VEC_FOREACH (section, &clr->sections) {
        if (!section->can_be_freed && section->start <= address && address < section->end)
            return section;
    }
    return NULL;
}

// ---- The JIT's heaps ----

// The last start that a word of the map tells of, no later than `offset`; or 0.
static uint64_t start_in_word(uint32_t word, uint64_t index, uint64_t offset)
{
    // From version 10 on, a word that one method covers has that method's start.
    if ((word & 0xf) > LAST_START_NIBBLE)
        return (word & ~0xfU) + ((word & 0xf) - LAST_START_NIBBLE - 1) * CODE_ALIGNMENT;
    for (uint64_t at = (index + 1) * MAP_WORD_SPAN; word; word >>= 4) {
        at -= MAP_NIBBLE_SPAN;
        uint64_t start = at + ((uint64_t)(word & 0xf) - 1) * CODE_ALIGNMENT;
        if (word & 0xf && start <= offset)
            return start;
    }
    return 0;
}

static uint64_t find_start(struct clr *clr, const struct code_section *section, uint64_t address)
{
    uint64_t offset = address - section->heap.base, end = offset / MAP_WORD_SPAN + 1;
    for (size_t reads = 0; end && reads < MAX_MAP_READS; reads++) {
        uint32_t words[MAP_WORDS_AT_ONCE];
        uint64_t first = end - MIN(end, MAP_WORDS_AT_ONCE);
        if (remote_read(&clr->remote, section->heap.map + first * sizeof(*words), words,
                        (end - first) * sizeof(*words))
                .failed)
            return 0;
        for (; end > first; end--) {
            uint64_t start = start_in_word(words[end - 1 - first], end - 1, offset);
            if (start)
                return section->heap.base + start;
        }
    }
    return 0;
}

static bool find_in_header(struct clr *clr, uint64_t header, uint64_t address,
                           struct found_function *found)
{
    uint64_t table = header + clr->layout.offsets[CLR_HEADER_FUNCTIONS];
    uint32_t count = clr_field(clr, header, CLR_HEADER_FUNCTION_COUNT, sizeof(count));
    if (count > MAX_FUNCTIONS_OF_METHOD)
        return false;
    found->base = found->method_start - remote_number(&clr->remote, table, sizeof(uint32_t));
    uint32_t before =
        count > 1 ? clr_count_functions(clr, table, count, address - found->base) : count;
    found->entry = table + ((uint64_t)before - 1) * clr->machine->entry_size;
    found->method = clr_pointer(clr, header, CLR_HEADER_METHOD);
    found->header = header;
    return before;
}

// ---- Code ----

static struct managed_code *new_code(const struct code_section *section, enum code_kind kind,
                                     uint64_t start, uint64_t end)
{
    struct managed_code *code = NEW(struct managed_code);
    *code =
        (struct managed_code){.start = start,
                              .end = end,
                              .known_from = section->known_from,
                              .section_found_at = section->found_at,
                              .kind = kind,
                              .life = section->can_be_freed ? LIVES_WITH_MAPPING : LIVES_FOREVER};
    return code;
}

// NULL unless the function has the address.
static struct managed_code *read_function(struct clr *clr, const struct code_section *section,
                                          const struct found_function *found, uint64_t address)
{
    uint32_t words[MAX_ENTRY_SIZE / sizeof(uint32_t)], size;
    struct reader entry = remote_read(&clr->remote, found->entry, words, clr->machine->entry_size);
    if (entry.failed)
        return NULL;
    uint8_t data[MAX_UNWIND_DATA_SIZE];
    uint64_t start = found->base + words[0];
    size_t read = remote_read_some(
        &clr->remote, found->base + words[entry.size / sizeof(*words) - 1], data, sizeof(data));
    size_t data_size = clr->machine->measure(entry, reader_of(data, read), &size);
    if (!data_size || data_size > read || size > MAX_FUNCTION_SIZE || address - start >= size)
        return NULL;
    struct managed_code *code = new_code(
        section, start == found->method_start ? CODE_METHOD : CODE_FUNCLET, start, start + size);
    code->method_start = found->method_start;
    vec_append(&code->unwind_data, data, data_size);
    vec_shrink(&code->unwind_data);
    methods_describe(clr, section, found, code);
    return code;
}

static uint64_t freed_bytes_of(struct clr *clr, const struct code_section *section)
{
    return section->can_be_freed
               ? remote_pointer(&clr->remote, section->heap.owner + FREED_BYTES_OFFSET)
               : 0;
}

static struct managed_code *read_from_heap(struct clr *clr, const struct code_section *section,
                                           uint64_t address, bool has_run)
{
    uint64_t freed_bytes = freed_bytes_of(clr, section), header;
    struct found_function found = {.method_start = find_start(clr, section, address)};
    if (remote_read(&clr->remote, found.method_start - sizeof(header), &header, sizeof(header))
            .failed)
        return NULL;
    // A stub's size is not told. One that can be freed may share its heap with dynamic methods.
    if (header <= LAST_STUB_KIND)
        return has_run && header && !section->can_be_freed && found.method_start <= address
                   ? new_code(section, CODE_STUB, found.method_start, address + 1)
                   : NULL;
    CLEANUP(managed_code_freep)
    struct managed_code *code = find_in_header(clr, header, address, &found)
                                    ? read_function(clr, section, &found, address)
                                    : NULL;
    if (code && code->life == LIVES_ALONE) {
        code->freed_bytes = freed_bytes;
        if (freed_bytes != freed_bytes_of(clr, section))
            return NULL;
    }
    return TAKE_PTR(code);
}

static struct managed_code *read_from_section(struct clr *clr, const struct code_section *section,
                                              uint64_t address, bool has_run)
{
    if (section->heap.map)
        return read_from_heap(clr, section, address, has_run);
    if (section->holds_stubs)
        return has_run ? new_code(section, CODE_JUMP_STUB, section->start, section->end) : NULL;
    struct found_function found;
    struct managed_code *code = ready_to_run_find(clr, section, address, &found)
                                    ? read_function(clr, section, &found, address)
                                    : NULL;
    if (!code && has_run && address - section->image.stubs.start < section->image.stubs.size)
        return new_code(section, CODE_STUB, section->image.stubs.start,
                        section->image.stubs.start + section->image.stubs.size);
    return code;
}

static struct managed_code *read_code(struct clr *clr, uint64_t address, enum address_origin origin)
{
    const struct code_section *known = lasting_section(clr, address);
    if (known)
        return read_from_section(clr, known, address, origin != ADDRESS_GUESSED);
    struct code_section section = {.can_be_freed = true};
    uint64_t at = look_up_section(clr, address), page = address - address % STUB_PAGE_SIZE;
    // A heap that is not listed yet holds zeros.
    if (!at)
        return origin == ADDRESS_OF_RUNTIME && remote_number(&clr->remote, address, 1)
                   ? new_code(&section, CODE_STUB, page, page + STUB_PAGE_SIZE)
                   : NULL;
    if (!read_section(clr, at, &section) || address < section.start || address >= section.end)
        return NULL;
    keep_section(clr, &section);
    return read_from_section(clr, &section, address, origin != ADDRESS_GUESSED);
}

struct managed_code *clr_read_code(struct clr *clr, uint64_t address, enum address_origin origin)
{
    uint64_t began = clock_monotonic();
    struct managed_code *code = read_code(clr, address, origin);
    // The process can make a range wrap around, which would put the cache out of order.
    if (code && (address < code->start || address >= code->end))
        managed_code_free(TAKE_PTR(code));
    if (code && code->life != LIVES_FOREVER) {
        code->known_from = clock_monotonic();
        code->known_until = began;
    }
    return code;
}
