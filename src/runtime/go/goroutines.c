#include "runtime/go/goroutines.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/random.h"
#include "base/u64map.h"
#include "runtime/go/labels.h"
#include "sample_record.h"

// Goroutines are read, copied and read again in small groups, so that few move on meanwhile.
#define GROUP_SIZE 64
// Neighbours that are no further apart are read in one piece, which is much cheaper.
#define MAX_STRIDE 512
// A deeper stack loses its outer frames.
#define MAX_STACK_SIZE (256 * KIB)
#define GROUP_STACKS_SIZE (2 * MAX_STACK_SIZE)
// For one poll. Goroutines past these wait for the next.
#define MAX_NEW_STACKS_SIZE (4 * MIB)
#define MAX_WORK MIB
#define MAX_TEXTS_SIZE (16 * MIB)
// Stale words give one stack several keys. Past this many, stacks are sent anew.
#define MAX_KEYS (64 * KIB)
#define TRIES 3

// The rest is from runtime/runtime2.go.
#define G_STACK_LOW 0
#define G_STACK_HIGH 8
#define G_M 48
#define G_SP 56
#define G_PC 64
#define G_SELF 72
#define G_STATUS_TO_TOP (-16)
#define G_STATUS_TO_ID 8
// Up to here it has `trackingSeq`, which counts the times that it has stopped running.
#define G_STATUS_TO_STEADY_END 48
#define G_READ_SIZE 368
#define G_SCAN_BIT 0x1000

enum g_status {
    G_IDLE = 0,
    G_RUNNABLE = 1,
    G_WAITING = 4,
    G_DEAD = 6,
    G_PREEMPTED = 9,
    G_LEAKED = 10,
    G_DEAD_EXTRA = 11,
};

struct goroutine {
    uint64_t address, id;
    uint64_t print;  // of its `g`
    uint64_t told;   // a hash of its last change
    bool is_settled; // so the same print means the same stack
};

// One goroutine as it is read now.
struct sight {
    uint32_t slot, labels;
    enum task_state state;
    uint64_t id, print, key, label_set;
    struct goroutine_stack stack;
    size_t size;
};

struct goroutine_reader {
    struct task_reader base;
    struct go_process process;
    struct go_label_layout label_layout;
    uint16_t status_at, link_at;
    uint64_t salt;
    VEC(struct goroutine) all; // as in the runtime's list, which only grows
    struct u64map keys;
    struct goroutine_stacks fresh;

    // During a poll.
    struct u64map label_sets; // by address: 1 + their id in the poll's texts
    VEC(uint8_t) copies;
    _Alignas(uint64_t) uint8_t records[GROUP_SIZE * MAX_STRIDE];
    const uint8_t *record_of[GROUP_SIZE];
};

static uint64_t word_at(const uint8_t *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, bytes + offset, sizeof(word));
    return word;
}

static void read_records(struct goroutine_reader *reader, const struct sight *sights, size_t count)
{
    struct remote_piece pieces[GROUP_SIZE], *last = NULL;
    uint64_t previous = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t address = reader->all.items[sights[i].slot].address;
        if (!last || address - previous > MAX_STRIDE) {
            last = last ? last + 1 : pieces;
            *last =
                (struct remote_piece){.address = address, .out = reader->records + i * MAX_STRIDE};
        }
        last->size = address - last->address + G_READ_SIZE;
        reader->record_of[i] = (uint8_t *)last->out + (address - last->address);
        previous = address;
    }
    remote_gather(&reader->base.remote, pieces, last ? last - pieces + 1 : 0);
}

static uint32_t status_of(const struct goroutine_reader *reader, const uint8_t *record)
{
    return word_at(record, reader->status_at) & ~G_SCAN_BIT;
}

static uint64_t print_of(const struct goroutine_reader *reader, const uint8_t *record)
{
    uint64_t head = XXH3_64bits_withSeed(record, reader->status_at, status_of(reader, record));
    return XXH3_64bits_withSeed(record + reader->status_at + G_STATUS_TO_ID,
                                G_STATUS_TO_STEADY_END - G_STATUS_TO_ID, head);
}

// One that helps the collector is said to wait, but keeps its thread.
static enum task_state state_of(const struct goroutine_reader *reader, const uint8_t *record)
{
    uint32_t status = status_of(reader, record);
    if (status == G_IDLE || status == G_DEAD || status == G_DEAD_EXTRA)
        return TASK_ABSENT;
    if (word_at(record, G_M))
        return TASK_BUSY;
    if (status == G_WAITING || status == G_LEAKED)
        return TASK_SLEEPING;
    return status == G_RUNNABLE || status == G_PREEMPTED ? TASK_RUNNABLE : TASK_BUSY;
}

// False if the record is torn, or has a layout that profd does not know.
static bool find_stack(const struct goroutine_reader *reader, const uint8_t *record,
                       struct sight *sight)
{
    uint64_t low = word_at(record, G_STACK_LOW), high = word_at(record, G_STACK_HIGH);
    uint64_t sp = word_at(record, G_SP), top = word_at(record, reader->status_at + G_STATUS_TO_TOP);
    sight->stack = (struct goroutine_stack){
        .pc = word_at(record, G_PC), .sp = sp, .link_register = word_at(record, reader->link_at)};
    sight->size = MIN(high - sp, MAX_STACK_SIZE);
    sight->label_set =
        reader->label_layout.in_goroutine ? word_at(record, reader->label_layout.in_goroutine) : 0;
    return word_at(record, G_SELF) == reader->all.items[sight->slot].address && low <= sp &&
           sp <= top && top <= high && (high - sp) % sizeof(uint64_t) == 0;
}

// 0 for a stack without code, which could not be read.
static uint64_t key_of(const struct goroutine_reader *reader, const struct sight *sight)
{
    const struct go_process *process = &reader->process;
    const uint8_t *bytes = reader->copies.items + sight->stack.position;
    uint64_t link = sight->stack.link_register, key = mix(reader->salt, sight->stack.pc);
    bool has_code = link - process->code_start < process->code_size;
    key = mix(mix(key, has_code ? link : 0), sight->size);
    for (size_t at = 0; at < sight->size; at += sizeof(uint64_t)) {
        uint64_t word = word_at(bytes, at);
        if (word - process->code_start < process->code_size) {
            key = mix(mix(key, at), word);
            has_code = true;
        }
    }
    return has_code ? key | 1 : 0;
}

static bool send_stack(struct goroutine_reader *reader, const struct sight *sight)
{
    struct goroutine_stacks *fresh = &reader->fresh;
    if (u64map_get(&reader->keys, sight->key))
        return true;
    if (fresh->bytes.count >= MAX_NEW_STACKS_SIZE)
        return false;
    struct goroutine_stack stack = sight->stack;
    stack.key = sight->key;
    stack.position = fresh->bytes.count;
    stack.chunks = sight->size / STACK_CHUNK_SIZE + (sight->size % STACK_CHUNK_SIZE > 0);
    vec_append(&fresh->bytes, reader->copies.items + sight->stack.position, sight->size);
    vec_pad_with_zeros(&fresh->bytes, stack.position + stack.chunks * STACK_CHUNK_SIZE);
    vec_push(&fresh->list, stack);
    u64map_put(&reader->keys, sight->key, reader);
    return true;
}

static uint32_t read_labels(struct goroutine_reader *reader, uint64_t set)
{
    struct intern *texts = &reader->base.poll.texts;
    uintptr_t known = set ? (uintptr_t)u64map_get(&reader->label_sets, set) : 0;
    if (known || !set)
        return known - 1;
    struct own_labels labels;
    own_labels_clear(&labels);
    go_labels_read(reader->label_layout, &reader->base.remote, set, &labels);
    if (!labels.size)
        return INTERN_NONE;
    uint32_t id = intern_add_record(texts, labels.bytes, labels.size);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds only pointers
    u64map_put(&reader->label_sets, set, (void *)((uintptr_t)id + 1));
    return id;
}

static void tell(struct goroutine_reader *reader, const struct sight *sight, enum task_state state)
{
    struct task_poll *poll = &reader->base.poll;
    struct goroutine *goroutine = &reader->all.items[sight->slot];
    bool waits = state > TASK_BUSY;
    struct task_change change = {.slot = sight->slot,
                                 .state = state,
                                 .is_new = state != TASK_ABSENT && sight->id != goroutine->id,
                                 .labels = waits ? sight->labels : INTERN_NONE,
                                 .address = goroutine->address,
                                 .stack = waits ? sight->key : 0};
    uint64_t told = state == TASK_ABSENT ? 0 : mix(mix(state, sight->id), change.stack);
    if (change.labels != INTERN_NONE)
        told = XXH3_64bits_withSeed(intern_bytes(&poll->texts, change.labels),
                                    intern_size(&poll->texts, change.labels), told);
    // The count of its runs has only 8 bits, so one that has just run is not judged by it alone.
    goroutine->is_settled = waits && (change.is_new || sight->print == goroutine->print);
    goroutine->print = sight->print;
    goroutine->id = state == TASK_ABSENT ? 0 : sight->id;
    if (told == goroutine->told)
        return;
    goroutine->told = told;
    char name[32];
    if (change.is_new)
        change.name = intern_add(&poll->texts, name,
                                 snprintf(name, sizeof(name), "goroutine %" PRIu64, sight->id));
    vec_push(&poll->changes, change);
}

static bool is_spent(const struct goroutine_reader *reader)
{
    return reader->base.remote.work > MAX_WORK ||
           intern_memory(&reader->base.poll.texts) > MAX_TEXTS_SIZE;
}

// Moves those whose stacks must be read to the front, and returns their number.
static size_t sift(struct goroutine_reader *reader, struct sight *sights, size_t count)
{
    struct task_poll *poll = &reader->base.poll;
    size_t kept = 0;
    read_records(reader, sights, count);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *record = reader->record_of[i];
        const struct goroutine *goroutine = &reader->all.items[sights[i].slot];
        struct sight sight = {.slot = sights[i].slot,
                              .state = state_of(reader, record),
                              .id = word_at(record, reader->status_at + G_STATUS_TO_ID),
                              .print = print_of(reader, record)};
        if (sight.state <= TASK_BUSY) {
            tell(reader, &sight, sight.state);
        } else if (goroutine->is_settled && sight.print == goroutine->print) {
            poll->seen++;
        } else if (is_spent(reader)) {
            poll->left_out++;
            tell(reader, &sight, TASK_BUSY);
        } else {
            sight.size = find_stack(reader, record, &sight) ? sight.size : 0;
            sights[kept++] = sight;
        }
    }
    return kept;
}

static void copy_stacks(struct goroutine_reader *reader, struct sight *sights, size_t count)
{
    vec_reserve(&reader->copies, GROUP_STACKS_SIZE);
    struct remote_piece pieces[GROUP_SIZE];
    for (size_t i = 0, position = 0; i < count; position += sights[i++].size) {
        sights[i].stack.position = position;
        pieces[i] = (struct remote_piece){sights[i].stack.sp, sights[i].size,
                                          reader->copies.items + position};
    }
    remote_gather(&reader->base.remote, pieces, count);
    for (size_t i = 0; i < count; i++)
        sights[i].labels = read_labels(reader, sights[i].size ? sights[i].label_set : 0);
}

// A stack is sound if its goroutine was the same before and after. Moves the others to `torn`,
// which may overlap, and returns their number.
static size_t read_stacks(struct goroutine_reader *reader, struct sight *sights, size_t count,
                          struct sight *torn)
{
    size_t torn_count = 0;
    copy_stacks(reader, sights, count);
    read_records(reader, sights, count);
    for (size_t i = 0; i < count; i++) {
        struct sight *sight = &sights[i];
        if (!sight->size || print_of(reader, reader->record_of[i]) != sight->print ||
            !(sight->key = key_of(reader, sight))) {
            u64map_remove(&reader->label_sets, sight->label_set);
            torn[torn_count++] = *sight;
        } else if (send_stack(reader, sight)) {
            reader->base.poll.seen++;
            tell(reader, sight, sight->state);
        } else {
            reader->base.poll.left_out++;
            tell(reader, sight, TASK_BUSY);
        }
    }
    return torn_count;
}

static void read_group(struct goroutine_reader *reader, size_t first, size_t count)
{
    struct sight sights[GROUP_SIZE];
    for (size_t i = 0; i < count; i++)
        sights[i].slot = first + i;
    for (int tries = 0; tries < TRIES && count; tries++) {
        size_t changed = sift(reader, sights, count);
        count = 0;
        for (size_t start = 0, end = 0; start < changed; start = end) {
            for (size_t size = 0; end < changed && size + sights[end].size <= GROUP_STACKS_SIZE;)
                size += sights[end++].size;
            count += read_stacks(reader, sights + start, end - start, sights + count);
        }
    }
    reader->base.poll.torn += count;
    for (size_t i = 0; i < count; i++)
        tell(reader, &sights[i], TASK_BUSY);
}

// The runtime moves its list when it grows, and frees the old one some time later.
static void extend_list(struct goroutine_reader *reader)
{
    struct remote *remote = &reader->base.remote;
    const struct go_process *process = &reader->process;
    uint64_t base = process->code_start - process->code_offset;
    uint64_t count = remote_pointer(remote, base + process->layout.goroutine_count);
    size_t known = reader->all.count, wanted = MIN(count, reader->base.max_tasks);
    reader->base.poll.left_out += MIN(count - MIN(count, MAX(wanted, known)), UINT32_MAX);
    if (wanted <= known)
        return;
    uint64_t list = remote_pointer(remote, base + process->layout.goroutines);
    AUTO_FREE uint64_t *added = xcalloc(wanted - known, sizeof(*added));
    struct reader addresses = remote_read(remote, list + known * sizeof(*added), added,
                                          (wanted - known) * sizeof(*added));
    if (list != remote_pointer(remote, base + process->layout.goroutines))
        return;
    while (reader_left(&addresses))
        vec_push(&reader->all, {.address = reader_u64(&addresses)});
}

static enum poll_outcome read_goroutines(struct task_reader *base)
{
    struct goroutine_reader *reader = (struct goroutine_reader *)base;
    vec_free(&reader->fresh.list);
    vec_free(&reader->fresh.bytes);
    base->poll.has_new_keys = reader->keys.count > MAX_KEYS;
    if (base->poll.has_new_keys)
        u64map_free(&reader->keys);
    extend_list(reader);
    base->slot_count = reader->all.count;
    for (size_t first = 0; first < reader->all.count && !base->remote.is_gone; first += GROUP_SIZE)
        read_group(reader, first, MIN(reader->all.count - first, GROUP_SIZE));
    u64map_free(&reader->label_sets);
    return POLL_DONE;
}

static void free_reader(struct task_reader *base)
{
    struct goroutine_reader *reader = (struct goroutine_reader *)base;
    vec_free(&reader->all);
    vec_free(&reader->fresh.list);
    vec_free(&reader->fresh.bytes);
    vec_free(&reader->copies);
    u64map_free(&reader->keys);
    free(reader);
}

struct task_reader *goroutine_reader_new(pid_t pid, const struct go_process *process)
{
    uint32_t version = process->layout.version;
    struct goroutine_reader *reader = NEW(struct goroutine_reader);
    reader->base = (struct task_reader){
        .read = read_goroutines, .free = free_reader, .remote = {.thread = pid, .pid = pid}};
    reader->process = *process;
    reader->label_layout = go_label_layout_of(version);
    if (reader->label_layout.in_goroutine + sizeof(uint64_t) > G_READ_SIZE)
        reader->label_layout.in_goroutine = 0;
    // Go 1.23 added `syscallbp`, and Go 1.25 dropped `sched.ret`.
    reader->status_at = version == 23 || version == 24 ? 152 : 144;
    reader->link_at = version >= 25 ? 88 : 96;
    reader->salt = random_u64();
    return &reader->base;
}

const struct goroutine_stacks *goroutine_reader_stacks(const struct task_reader *reader)
{
    return &((const struct goroutine_reader *)reader)->fresh;
}
