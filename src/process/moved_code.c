// A copy says nothing of where it came from, but it lies in the hole that its file has left. So the
// mappings around it give the file, and a range for the file's *origin*: the address at which its
// first byte would be. Each segment may have its own origin, and the bytes tell which it is.
#include "process/moved_code.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "process/backing.h"
#include "process/mapped_file.h"

// The smallest page of any architecture.
#define PAGE (4 * KIB)
#define BLOCK_SIZE (8 * PAGE)
// How far a linker spreads the origins of a file's segments: a few times its largest alignment.
#define MAX_ORIGIN_SPREAD (8 * MIB)
// In a program's file, before its code.
#define MAX_LEADING_SIZE (256 * MIB)
// Fewer equal bytes than this could be chance.
#define MIN_TELLING_SIZE 32
// For one process. The snapshot is then still in time.
#define MAX_SEARCH_TIME SECOND
// Enough for some hundred MiB on a busy host.
#define MAX_FILLING_TIME (MAX_SEARCH_TIME / 2)
#define FILLING_POLL_PERIOD (2 * MILLISECOND)
// A program moves a few segments, and each page with a breakpoint splits one.
#define MAX_SUSPECTS 64
#define MAX_RUNS 256
#define PAGEMAP_PRESENT_OR_SWAPPED (3ULL << 62)

struct suspect {
    size_t index;           // in the snapshot
    struct maps_entry file; // a mapping of the file; it owns the path
    uint64_t likeliest_origin, last_origin;
};

struct run {
    uint64_t start, end;
};

struct match {
    VEC(struct run) runs;
    uint64_t origin, size;
    bool is_flawless; // each page that holds anything is the file's
};

struct search {
    struct snapshot *snapshot;
    pid_t thread;
    int pagemap;
    uint64_t deadline;
    bool is_gone;
    VEC(struct suspect) suspects;
    struct maps_entry below; // the last mapping of a file, without its path
    size_t passed;           // the snapshot's entries below that
    uint8_t memory[BLOCK_SIZE], file[BLOCK_SIZE];
};

// ---- Which memory may be a copy, and of what ----

static uint64_t origin_of(const struct maps_entry *entry)
{
    return entry->start - entry->offset;
}

static bool is_same_file(const struct maps_entry *a, const struct maps_entry *b)
{
    return a->inode == b->inode && a->device == b->device;
}

static bool displaces_program(const struct snapshot *snapshot, const struct maps_entry *entry)
{
    return entry->start < snapshot->end_code && entry->end > snapshot->start_code &&
           snapshot->exe && !text_equal(entry->path, snapshot->exe);
}

static bool may_be_copy(const struct snapshot *snapshot, const struct maps_entry *entry)
{
    return entry->is_executable &&
           (backing_is_nameless(entry) || displaces_program(snapshot, entry));
}

static void add_suspect(struct search *search, size_t index, struct maps_entry file,
                        uint64_t likeliest_origin, uint64_t last_origin)
{
    if (search->suspects.count == MAX_SUSPECTS)
        return;
    file.path = xstrdup(file.path);
    vec_push(&search->suspects, {.index = index,
                                 .file = file,
                                 .likeliest_origin = likeliest_origin,
                                 .last_origin = last_origin});
}

// The program's file can be found even if none of it is mapped any more.
static void suspect_program(struct search *search, size_t index)
{
    const struct snapshot *snapshot = search->snapshot;
    AUTO_FREE char *link = xasprintf("/proc/%d/exe", search->thread);
    struct stat status;
    if (stat(link, &status) < 0)
        return;
    uint64_t code = snapshot->start_code / PAGE * PAGE;
    uint64_t lead = MIN(MIN((uint64_t)status.st_size / PAGE * PAGE, MAX_LEADING_SIZE), code);
    struct maps_entry file = {
        .inode = status.st_ino, .device = status.st_dev, .path = snapshot->exe};
    add_suspect(search, index, file, code, code - lead);
}

// `above` is the next mapping of a file, if any. `head` is where the adjacent copies begin.
static void consider(struct search *search, size_t index, uint64_t head,
                     const struct maps_entry *above)
{
    const struct maps_entry *entry = &search->snapshot->mappings.items[index];
    if (above && is_same_file(entry, above))
        return;
    bool is_enclosed = above && is_same_file(&search->below, above);
    uint64_t origin = is_enclosed ? origin_of(&search->below) : head;
    // Unless it is enclosed, it can only be the start of a file that lacks its start.
    if (above && above->offset && origin_of(above) - origin <= MAX_ORIGIN_SPREAD)
        add_suspect(search, index, *above, origin, is_enclosed ? origin_of(above) : origin);
    if (displaces_program(search->snapshot, entry))
        suspect_program(search, index);
}

static void consider_those_below(struct search *search, const struct maps_entry *above)
{
    const struct snapshot *snapshot = search->snapshot;
    for (uint64_t head = 0, end = 0; search->passed < snapshot->mappings.count; search->passed++) {
        const struct maps_entry *entry = &snapshot->mappings.items[search->passed];
        if (above && entry->start >= above->start)
            break;
        if (!may_be_copy(snapshot, entry))
            continue;
        head = entry->start == end ? head : entry->start;
        end = entry->end;
        consider(search, search->passed, head, above);
    }
}

static bool visit_mapping(void *context, const struct maps_entry *entry)
{
    struct search *search = context;
    if (backing_kind_of(entry) != BACKING_FILE || may_be_copy(search->snapshot, entry))
        return true;
    consider_those_below(search, entry);
    search->below = *entry;
    search->below.path = NULL;
    return search->passed < search->snapshot->mappings.count;
}

// ---- Comparing ----

static bool copy_in(struct search *search, size_t at, uint64_t address, size_t size)
{
    struct iovec local = {search->memory + at, size}, remote = {(void *)address, size};
    ssize_t got = process_vm_readv(search->thread, &local, 1, &remote, 1, 0);
    search->is_gone = got < 0 && errno == ESRCH;
    return got == (ssize_t)size;
}

// Untouched anonymous memory is left so. Reading it would map the page of zeros, and the program
// might then not get the huge page that it is after.
static bool read_memory(struct search *search, const struct maps_entry *entry, uint64_t address,
                        size_t size)
{
    if (search->is_gone || clock_monotonic() >= search->deadline)
        return false;
    uint64_t states[BLOCK_SIZE / PAGE], page_size = getpagesize(), first = address / page_size;
    size_t count = (address + size - 1) / page_size - first + 1, touched = 0;
    if (entry->inode || pread(search->pagemap, states, count * sizeof(*states),
                              first * sizeof(*states)) != (ssize_t)(count * sizeof(*states)))
        return copy_in(search, 0, address, size);
    for (size_t i = 0; i < count; i++)
        touched += !!(states[i] & PAGEMAP_PRESENT_OR_SWAPPED);
    if (touched == count)
        return copy_in(search, 0, address, size);
    memset(search->memory, 0, size);
    for (size_t at = 0; at < size; at += PAGE) {
        if (states[(address + at) / page_size - first] & PAGEMAP_PRESENT_OR_SWAPPED &&
            !copy_in(search, at, address + at, PAGE))
            return false;
    }
    return true;
}

static bool is_blank(const uint8_t *page)
{
    return !*page && memcmp(page, page + 1, PAGE - 1) == 0;
}

static bool is_blank_at(struct search *search, const struct maps_entry *entry, uint64_t address)
{
    return read_memory(search, entry, address, PAGE) && is_blank(search->memory);
}

// Node.js maps blank memory over its code and then fills it, with its callers still on the stack.
// memcpy may work from either end.
static void await_filling(struct search *search, const struct maps_entry *entry)
{
    while (
        entry->is_writable && clock_monotonic() < search->snapshot->time + MAX_FILLING_TIME &&
        (is_blank_at(search, entry, entry->start) || is_blank_at(search, entry, entry->end - PAGE)))
        nanosleep(&(struct timespec){.tv_nsec = FILLING_POLL_PERIOD}, NULL);
}

// Some programs copy only the segment's own bytes, and leave the ends of its pages zero.
static bool is_copy_of(const uint8_t *page, const uint8_t *original, bool follows_copy)
{
    if (is_blank(page))
        return follows_copy && is_blank(original);
    size_t from = 0, to = PAGE;
    while (!page[from])
        from++;
    while (!page[to - 1])
        to--;
    return (follows_copy || to - from >= MIN_TELLING_SIZE) &&
           memcmp(page + from, original + from, to - from) == 0;
}

// Returns false if the page holds something else than the file.
static bool compare_page(struct match *match, uint64_t address, const uint8_t *page,
                         const uint8_t *original)
{
    struct run *last = match->runs.count ? &match->runs.items[match->runs.count - 1] : NULL;
    bool follows_copy = last && last->end == address;
    if (!is_copy_of(page, original, follows_copy))
        return is_blank(page);
    if (follows_copy)
        last->end += PAGE;
    else
        vec_push(&match->runs, {.start = address, .end = address + PAGE});
    match->size += PAGE;
    return true;
}

// Gives up once more has differed than has matched.
static struct match compare(struct search *search, const struct maps_entry *entry, int fd,
                            uint64_t origin, struct run range)
{
    struct match match = {.origin = origin};
    uint64_t address = MAX(range.start, origin), differing = 0;
    while (address < range.end && differing <= match.size && match.runs.count < MAX_RUNS) {
        ssize_t got =
            pread(fd, search->file, MIN(range.end - address, BLOCK_SIZE), address - origin);
        size_t size = (MAX(got, 0) + PAGE - 1) / PAGE * PAGE;
        if (!size || !read_memory(search, entry, address, size))
            break;
        memset(search->file + got, 0, size - got);
        for (size_t at = 0; at < size; at += PAGE, address += PAGE)
            differing +=
                compare_page(&match, address, search->memory + at, search->file + at) ? 0 : PAGE;
    }
    match.is_flawless = match.size && !differing;
    return match;
}

static struct match find_best_match(struct search *search, const struct suspect *suspect)
{
    const struct maps_entry *entry = &search->snapshot->mappings.items[suspect->index];
    struct mapped_file_request request = {.mapping = suspect->file, .thread = search->thread};
    struct stat status;
    struct match best = {0};
    AUTO_CLOSE int fd = mapped_file_open(&request, &status);
    if (fd < 0)
        return best;
    uint64_t origin = suspect->likeliest_origin;
    // A copy may be rounded outwards to huge pages, but a JIT's blank memory is not worth reading.
    struct run range = {entry->start, MIN(entry->end, entry->start + MAX_ORIGIN_SPREAD)};
    while (range.start < range.end && is_blank_at(search, entry, range.start))
        range.start += PAGE;
    if (range.start == range.end)
        return best;
    range.end = entry->end;
    for (;; origin += origin < suspect->last_origin ? PAGE : -PAGE) {
        struct match match = compare(search, entry, fd, origin, range);
        if (match.size > best.size || match.is_flawless) {
            vec_free(&best.runs);
            best = match;
        } else {
            vec_free(&match.runs);
        }
        if (best.is_flawless || origin == suspect->last_origin || search->is_gone ||
            clock_monotonic() >= search->deadline)
            return best;
    }
}

// ---- The result ----

static void add_piece(maps_entries *pieces, struct maps_entry whole, uint64_t start, uint64_t end)
{
    if (start == end)
        return;
    whole.offset += start - whole.start;
    whole.start = start;
    whole.end = end;
    whole.path = xstrdup(whole.path);
    vec_push(pieces, whole);
}

static void restore(struct snapshot *snapshot, const struct suspect *suspect,
                    const struct match *match)
{
    struct maps_entry copy = snapshot->mappings.items[suspect->index], file = suspect->file;
    file.start = match->origin;
    file.offset = 0;
    file.is_moved = true;
    maps_entries pieces = {0};
    uint64_t done = copy.start;
    VEC_FOREACH (run, &match->runs) {
        add_piece(&pieces, copy, done, run->start);
        add_piece(&pieces, file, run->start, run->end);
        done = run->end;
    }
    add_piece(&pieces, copy, done, copy.end);
    vec_splice(&snapshot->mappings, suspect->index, 1, pieces.items, pieces.count);
    vec_free(&pieces);
    free((char *)copy.path);
    snapshot->restored_at = clock_monotonic();
}

// From the last down, so that the indexes hold. An entry may be suspected of two files.
static void try_suspects(struct search *search)
{
    struct snapshot *snapshot = search->snapshot;
    for (size_t end = search->suspects.count, first; end; end = first) {
        const struct suspect *suspects = search->suspects.items;
        size_t index = suspects[end - 1].index;
        first = end > 1 && suspects[end - 2].index == index ? end - 2 : end - 1;
        struct maps_entry entry = snapshot->mappings.items[index];
        await_filling(search, &entry);
        uint64_t matched = 0;
        for (size_t i = first; i < end && !matched; i++) {
            struct match match = find_best_match(search, &suspects[i]);
            // An empty entry leaves in place what was known.
            if (search->is_gone)
                snapshot->mappings.items[index].end = entry.start;
            else if ((matched = match.size))
                restore(snapshot, &suspects[i], &match);
            vec_free(&match.runs);
        }
    }
}

void moved_code_restore(struct snapshot *snapshot, pid_t thread, int maps, enum maps_source source)
{
    bool has_copies = false;
    VEC_FOREACH (entry, &snapshot->mappings)
        has_copies |= may_be_copy(snapshot, entry);
    if (!has_copies)
        return;
    uint64_t cpu_time = clock_thread_cpu();
    AUTO_FREE struct search *search = NEW(struct search);
    search->snapshot = snapshot;
    search->thread = thread;
    search->deadline = snapshot->time + MAX_SEARCH_TIME;
    maps_read(maps, source, false, visit_mapping, search);
    consider_those_below(search, NULL);
    AUTO_FREE char *path = xasprintf("/proc/%d/pagemap", thread);
    AUTO_CLOSE int pagemap = search->suspects.count ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    search->pagemap = pagemap;
    try_suspects(search);
    VEC_FOREACH (suspect, &search->suspects)
        free((char *)suspect->file.path);
    vec_free(&search->suspects);
    snapshot->search_cost = clock_thread_cpu() - cpu_time;
}
