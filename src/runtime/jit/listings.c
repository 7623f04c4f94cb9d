#include "runtime/jit/listings.h"

#include <fnmatch.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "runtime/jit/files.h"

#define FIRST_SEARCH_DELAY (10 * MILLISECOND)
#define LAST_SEARCH_DELAY (5 * SECOND)
#define READ_SIZE (256 * KIB)
// A long file is read in turns, each followed by a rest, so that sampling goes on.
#define READS_IN_A_TURN 8
#define REST_FACTOR 4
// So much of the last read is read again, to tell a file that grew from one that was written anew.
#define OVERLAP_SIZE KIB

struct listing {
    struct jit_cursor cursor;
    uint64_t overlap_start, overlap_size, overlap_hash;
    bool is_deleted;
    uint64_t current_until; // it has been read for samples before this time
    bool is_behind;         // so what is yet to be read may overrule what is known
    struct code_map names;
    // Entries without times have replaced the code here, at some moment before `replaced_until`. No
    // earlier sample can tell the old function from the new.
    range_set replaced;
    uint64_t replaced_until;
};

struct jit_listings {
    struct jit_owner owner;
    struct open_file *files[JIT_FORMAT_COUNT];
    struct listing listings[JIT_FORMAT_COUNT];
    uint64_t next_search, search_delay;
    uint64_t searched_files; // at the last search
    bool said_full;
};

struct update {
    struct listing *listing;
    uint64_t sample_time, now;
    uint64_t next_entry_time; // of the one that has to wait, or 0
    bool is_full;
};

static const struct mapping *find_dump(const struct address_space *space)
{
    size_t count;
    const struct mapping *mappings = address_space_mappings(space, &count);
    for (size_t i = 0; i < count; i++) {
        const struct backing *backing = mappings[i].backing;
        if (backing->kind == BACKING_FILE &&
            fnmatch("jit-*.dump*", text_basename(backing->path), 0) == 0)
            return &mappings[i];
    }
    return NULL;
}

static void start_over(struct listing *listing)
{
    code_map_clear(&listing->names);
    range_set_add(&listing->replaced, 0, UINT64_MAX);
    *listing = (struct listing){.names = listing->names,
                                .replaced = listing->replaced,
                                .replaced_until = clock_monotonic()};
}

static void search(struct jit_listings *jit, const struct runtime_sample *sample)
{
    const struct address_space *space = sample->input->space;
    uint64_t time = sample->sample->record->time;
    bool may_have_dump =
        !jit->files[JIT_DUMP] && jit->searched_files != address_space_files_changed_at(space);
    const struct mapping *dump = may_have_dump ? find_dump(space) : NULL;
    jit->searched_files = address_space_files_changed_at(space);
    struct listing *map = &jit->listings[JIT_PERF_MAP];
    if (!dump && ((jit->files[JIT_PERF_MAP] && !map->is_deleted) || time < jit->next_search))
        return;
    // A map that was deleted serves until another takes its place.
    struct open_file *deleted = map->is_deleted ? TAKE_PTR(jit->files[JIT_PERF_MAP]) : NULL;
    if (!jit_files_open(sample->target, dump, &jit->owner, jit->files) && dump)
        jit->searched_files = UINT64_MAX;
    if (!jit->files[JIT_PERF_MAP]) {
        jit->files[JIT_PERF_MAP] = deleted;
    } else if (deleted) {
        open_file_unref(deleted);
        start_over(map);
    }
    jit->search_delay = MIN(MAX(2 * jit->search_delay, FIRST_SEARCH_DELAY), LAST_SEARCH_DELAY);
    jit->next_search = time + jit->search_delay;
}

// Code that was made after the sample must not name it. A time still to come is by another clock.
static bool take_entry(void *context, const struct jit_entry *entry)
{
    struct update *update = context;
    if (entry->time > update->sample_time && entry->time <= update->now) {
        update->next_entry_time = entry->time;
        return false;
    }
    struct listing *listing = update->listing;
    bool is_dated = entry->time && entry->time <= update->sample_time;
    update->is_full |= !code_map_add(&listing->names, entry, is_dated ? NULL : &listing->replaced);
    if (!is_dated && listing->replaced.count)
        listing->replaced_until = update->now;
    return true;
}

// Returns whether there is more to read.
static bool read_some(struct jit_listings *jit, enum jit_format format, struct target *target,
                      struct update *update)
{
    static jit_parser *const parsers[] = {
        [JIT_PERF_MAP] = perf_map_parse, [JIT_DUMP] = jitdump_parse};
    struct listing *listing = update->listing;
    AUTO_BUFFER bytes = {0};
    uint64_t start = listing->overlap_start;
    if (!jit_file_read(target, jit->files[format], start, READ_SIZE, &bytes, &listing->is_deleted))
        return true;
    size_t overlap = listing->overlap_size;
    if (overlap &&
        (bytes.size < overlap || XXH3_64bits(bytes.data, overlap) != listing->overlap_hash)) {
        start_over(listing);
        return true;
    }
    update->now = clock_monotonic();
    struct reader all = reader_of(bytes.data, bytes.size);
    struct reader rest = reader_at(&all, listing->cursor.offset - start);
    parsers[format](&listing->cursor, rest, take_entry, update);

    // Within a long record, the cursor is past what has been read.
    size_t used = listing->cursor.offset - start;
    overlap = used <= bytes.size ? MIN(used, OVERLAP_SIZE) : 0;
    listing->overlap_start = listing->cursor.offset - overlap;
    listing->overlap_size = overlap;
    listing->overlap_hash = overlap ? XXH3_64bits(bytes.data + used - overlap, overlap) : 0;
    return bytes.size == READ_SIZE && !update->next_entry_time && !listing->cursor.is_broken;
}

static void catch_up(struct jit_listings *jit, enum jit_format format,
                     const struct runtime_sample *sample)
{
    struct listing *listing = &jit->listings[format];
    struct update update = {.listing = listing, .sample_time = sample->sample->record->time};
    if (update.sample_time >= listing->replaced_until)
        vec_free(&listing->replaced);
    if (!jit->files[format] || update.sample_time < listing->current_until ||
        listing->cursor.is_broken)
        return;
    uint64_t start = clock_monotonic(), cpu_start = clock_read(CLOCK_THREAD_CPUTIME_ID);
    listing->is_behind = true;
    for (size_t i = 0; i < READS_IN_A_TURN && listing->is_behind; i++)
        listing->is_behind = read_some(jit, format, sample->target, &update);
    if (listing->is_behind)
        listing->current_until =
            update.sample_time + REST_FACTOR * (clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_start);
    else
        listing->current_until = update.next_entry_time ? update.next_entry_time : start;
    if (update.is_full)
        log_once(&jit->said_full, "the JIT map of process %d is too large; some code has no name",
                 sample->target->process->pid);
}

bool jit_listings_catch_up(struct jit_listings *jit, const struct runtime_sample *sample)
{
    search(jit, sample);
    if (!jit->files[JIT_PERF_MAP] && !jit->files[JIT_DUMP])
        return false;
    catch_up(jit, JIT_PERF_MAP, sample);
    if (jit->listings[JIT_PERF_MAP].is_deleted) {
        search(jit, sample);
        catch_up(jit, JIT_PERF_MAP, sample);
    }
    catch_up(jit, JIT_DUMP, sample);
    return true;
}

static bool is_certain(const struct listing *listing, uint64_t address)
{
    return !listing->is_behind && !listing->cursor.is_broken &&
           !range_set_holds(&listing->replaced, address);
}

struct runtime_function *jit_listings_find_name(const struct jit_listings *jit, uint64_t address)
{
    struct runtime_function *function = NULL;
    for (size_t i = JIT_FORMAT_COUNT; !function && i-- > 0;) {
        if (is_certain(&jit->listings[i], address))
            function = code_map_find(&jit->listings[i].names, address);
    }
    return function;
}

struct open_file *jit_listings_find_unwind_data(const struct jit_listings *jit, uint64_t address,
                                                struct unwind_data *data)
{
    const struct listing *dump = &jit->listings[JIT_DUMP];
    return is_certain(dump, address) && code_map_find_unwind_data(&dump->names, address, data)
               ? jit->files[JIT_DUMP]
               : NULL;
}

uid_t jit_listings_user(const struct jit_listings *jit)
{
    return jit->owner.user;
}

struct jit_listings *jit_listings_new(const struct runtime_sample *sample)
{
    struct jit_listings *jit = NEW(struct jit_listings);
    for (size_t i = 0; i < JIT_FORMAT_COUNT; i++)
        jit->listings[i].names.shared_memory = sample->target->jit_memory;
    jit->searched_files = UINT64_MAX;
    search(jit, sample);
    return jit;
}

void jit_listings_free(struct jit_listings *jit)
{
    for (size_t i = 0; i < JIT_FORMAT_COUNT; i++) {
        code_map_clear(&jit->listings[i].names);
        vec_free(&jit->listings[i].replaced);
        open_file_unref(jit->files[i]);
    }
    free(jit);
}
