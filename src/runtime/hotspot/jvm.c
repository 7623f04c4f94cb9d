#include "runtime/hotspot/jvm.h"

#include "base/clock.h"
#include "base/u64map.h"
#include "runtime/hotspot/history.h"
#include "runtime/hotspot/inlined.h"

// For one JVM. Past it, and whatever the size after this long, what was not used lately goes.
#define MAX_CACHE_MEMORY (8 * MIB)
#define MAX_IDLE_TIME (2 * MINUTE)
#define MAX_CALL_TARGETS 4096
#define RETURN_SITE_BITS 12
// A process that shows new code in every sample gets this many reads or pages, which take a few
// microseconds each, so that it cannot hold up the profiling of others.
#define WORK_PER_SECOND 100000
#define MAX_SAVED_WORK 200000
// Going through this many of a method's points takes about as long as a read.
#define POINTS_PER_WORK 512
// Well within the time that a round trip may take.
#define MAX_WORK_PER_TRIP 40000

// What the other thread needs to know.
struct jvm_facts {
    uint64_t symbols[JVM_SYMBOL_COUNT];
    const struct arch *arch;
    enum jvm_status status;
    bool has_layout;
    struct jvm_layout layout;
    struct code_map map;
    struct counter_places counter_places;
};

struct wanted_method {
    uint64_t address;
    struct java_method *method;
};

// One round trip to the thread that reads. It owns all that it points at.
struct trip {
    struct jvm_facts facts;
    struct remote remote;
    uint64_t blob_address, return_address; // 0 unless wanted
    uint64_t known_identity;
    VEC(struct wanted_method) methods;
    struct inlining_question question;

    frame_edge_list interpreter_edges; // from the trip that finds the JVM ready
    struct blob *blob;
    uint64_t call_target;
    char *answer;
    struct jvm_counters counters;
    bool has_counters;
};

struct blob_slot {
    uint64_t end;
    struct blob *blob;
};

struct jvm {
    struct trip *trip; // the last one, and the next; never NULL
    struct jvm_facts facts;
    frame_edge_list interpreter_edges;
    struct jvm_history history;
    struct target *target;
    uint64_t time, tried_at, tidied_at;
    uint64_t code_epoch, method_epoch; // of the sample in hand
    int64_t saved_work;

    VEC(struct blob_slot) blobs; // by address
    struct return_site *sites;   // by a hash of the address; NULL until one is needed
    uint32_t generation;         // counts the blobs that were dropped
    struct u64map methods;
    struct u64map call_targets;
    size_t memory;
};

static void make_trip(void *data)
{
    struct trip *trip = data;
    struct jvm_facts *facts = &trip->facts;
    const struct jvm_layout *layout = &facts->layout;
    struct remote *remote = &trip->remote;
    if (!facts->has_layout) {
        facts->status = jvm_layout_read(&facts->layout, remote, facts->symbols, facts->arch);
        facts->has_layout = facts->status == JVM_READY;
        if (!facts->has_layout)
            return;
        facts->status = JVM_STARTING;
    }
    if (facts->status == JVM_STARTING) {
        if (!code_map_read(&facts->map, &trip->interpreter_edges, layout, remote))
            return;
        facts->map.return_barrier = remote_pointer(remote, facts->symbols[RETURN_BARRIER]);
    }
    facts->status = JVM_READY;

    const struct code_heap *heap = code_map_heap(&facts->map, trip->blob_address);
    if (heap && trip->blob_address)
        trip->blob = blob_read(layout, remote, heap, trip->blob_address, trip->known_identity);
    if (trip->return_address) {
        uint8_t code[LONGEST_CALL_SIZE];
        trip->call_target = layout->cpu.call_target_before(
            remote_read(remote, trip->return_address - sizeof(code), code, sizeof(code)),
            trip->return_address);
    }
    VEC_FOREACH (wanted, &trip->methods) {
        if (remote->work < MAX_WORK_PER_TRIP)
            wanted->method = java_method_read(layout, remote, wanted->address);
    }
    if (trip->question.method)
        trip->answer = inlining_question_answer(&trip->question, layout, remote);
    // Last, so that they tell of any release that the reads above could have seen.
    trip->has_counters = jvm_counters_read(&trip->counters, &facts->counter_places, layout, remote);
}

static void clear_trip(struct trip *trip)
{
    VEC_FOREACH (wanted, &trip->methods)
        free(wanted->method);
    trip->methods.count = 0;
    blob_free(TAKE_PTR(trip->blob));
    inlining_question_free(&trip->question);
    free(TAKE_PTR(trip->answer));
    trip->blob_address = trip->return_address = trip->call_target = 0;
    trip->has_counters = false;
}

static void free_trip(void *data)
{
    struct trip *trip = data;
    clear_trip(trip);
    vec_free(&trip->methods);
    vec_free(&trip->interpreter_edges);
    free(trip);
}

static void update_epochs(struct jvm *jvm)
{
    uint64_t code_epoch = jvm_history_epoch(&jvm->history, &jvm->history.code, jvm->time);
    if (code_epoch != jvm->code_epoch)
        u64map_free(&jvm->call_targets);
    jvm->code_epoch = code_epoch;
    jvm->method_epoch = jvm_history_epoch(&jvm->history, &jvm->history.methods, jvm->time);
}

// On success the results are in `jvm->trip`, which the caller clears.
static bool travel(struct jvm *jvm)
{
    struct trip *trip = jvm->trip;
    const struct process *process = jvm->target->process;
    if (jvm->saved_work <= 0 || jvm->time < jvm->tried_at) {
        clear_trip(trip);
        return false;
    }
    trip->facts = jvm->facts;
    trip->remote = (struct remote){.thread = process->thread, .pid = process->pid};
    if (!target_run(jvm->target, make_trip, free_trip, trip)) {
        jvm->trip = NEW(struct trip);
        return false;
    }
    if (trip->facts.status == JVM_READY && jvm->facts.status != JVM_READY) {
        vec_shrink(&trip->interpreter_edges);
        jvm->interpreter_edges = trip->interpreter_edges;
        trip->interpreter_edges = (frame_edge_list){0};
    }
    jvm->facts = trip->facts;
    jvm->saved_work -= trip->remote.work;
    if (!trip->has_counters) {
        // A JVM that is starting or gone is not asked again for the samples that wait already.
        jvm->tried_at = clock_monotonic();
        clear_trip(trip);
        return false;
    }
    jvm_history_note(&jvm->history, &trip->counters);
    update_epochs(jvm);
    return true;
}

struct tidying {
    struct jvm *jvm;
    uint64_t oldest_kept;
};

static bool drop_method(void *value, void *context)
{
    struct java_method *method = value;
    struct tidying *tidying = context;
    if (method->used_at >= tidying->oldest_kept)
        return false;
    tidying->jvm->memory -= method->memory;
    free(method);
    return true;
}

static void drop_blob(struct jvm *jvm, struct blob *blob)
{
    jvm->generation++;
    jvm->memory -= blob_memory(blob);
    blob_free(blob);
}

static void drop_unused_since(struct jvm *jvm, uint64_t time)
{
    size_t kept = 0;
    VEC_FOREACH (slot, &jvm->blobs) {
        if (slot->blob->used_at >= time)
            jvm->blobs.items[kept++] = *slot;
        else
            drop_blob(jvm, slot->blob);
    }
    jvm->blobs.count = kept;
    u64map_filter(&jvm->methods, drop_method, &(struct tidying){jvm, time});
}

static void tidy(struct jvm *jvm)
{
    uint64_t age = MIN(MAX_IDLE_TIME, jvm->time);
    jvm->tidied_at = jvm->time;
    do {
        drop_unused_since(jvm, age ? jvm->time - age : UINT64_MAX);
        age = age > MILLISECOND ? age / 2 : 0;
    } while (jvm->memory > MAX_CACHE_MEMORY / 4 * 3);
}

struct jvm *jvm_new(const uint64_t symbols[JVM_SYMBOL_COUNT], const struct arch *arch)
{
    struct jvm *jvm = NEW(struct jvm);
    jvm->facts.arch = arch;
    jvm->trip = NEW(struct trip);
    memcpy(jvm->facts.symbols, symbols, sizeof(jvm->facts.symbols));
    jvm->facts.counter_places.sweep_count = symbols[SWEEP_COUNT];
    return jvm;
}

size_t jvm_memory(const struct jvm *jvm)
{
    return jvm->memory + (jvm->sites ? sizeof(*jvm->sites) << RETURN_SITE_BITS : 0) +
           (jvm->methods.slot_count + jvm->call_targets.slot_count) * sizeof(struct u64map_slot);
}

void jvm_forget(struct jvm *jvm)
{
    drop_unused_since(jvm, UINT64_MAX);
    vec_free(&jvm->blobs);
    free(TAKE_PTR(jvm->sites));
    u64map_free(&jvm->methods);
    u64map_free(&jvm->call_targets);
}

void jvm_free(struct jvm *jvm)
{
    jvm_forget(jvm);
    vec_free(&jvm->interpreter_edges);
    free_trip(jvm->trip);
    free(jvm);
}

enum jvm_status jvm_begin_sample(struct jvm *jvm, struct target *target, uint64_t time)
{
    jvm->target = target;
    if (time == jvm->time || jvm->facts.status == JVM_UNSUPPORTED)
        return jvm->facts.status;
    uint64_t elapsed = time > jvm->time ? MIN(time - jvm->time, MINUTE) : 0;
    jvm->saved_work =
        MIN(jvm->saved_work + (int64_t)(elapsed * WORK_PER_SECOND / SECOND), MAX_SAVED_WORK);
    jvm->time = time;
    if (time > jvm->tidied_at + MAX_IDLE_TIME / 4)
        tidy(jvm);
    if (time > jvm->history.last.read_from && travel(jvm))
        clear_trip(jvm->trip);
    update_epochs(jvm);
    return jvm->facts.status;
}

const uint64_t *jvm_symbols(const struct jvm *jvm)
{
    return jvm->facts.symbols;
}

const struct jvm_layout *jvm_layout(const struct jvm *jvm)
{
    return &jvm->facts.layout;
}

const struct jvm_cpu *jvm_cpu(const struct jvm *jvm)
{
    return &jvm->facts.layout.cpu;
}

const struct code_map *jvm_code_map(const struct jvm *jvm)
{
    return &jvm->facts.map;
}

const struct frame_edge *jvm_interpreter_edge(const struct jvm *jvm, uint64_t address)
{
    return frame_edges_find(&jvm->interpreter_edges, address - jvm->facts.map.interpreter);
}

// The first blob that ends after an address.
static size_t slot_after(const struct jvm *jvm, uint64_t address)
{
    return COUNT_LEADING(i, jvm->blobs.count, jvm->blobs.items[i].end <= address);
}

static struct blob *keep_blob(struct jvm *jvm, struct blob *blob)
{
    if (jvm->memory > MAX_CACHE_MEMORY)
        tidy(jvm);
    size_t first = slot_after(jvm, blob->start), last = first;
    for (; last < jvm->blobs.count && jvm->blobs.items[last].blob->start < blob->end; last++)
        drop_blob(jvm, jvm->blobs.items[last].blob);
    vec_splice(&jvm->blobs, first, last - first, (&(struct blob_slot){blob->end, blob}), 1);
    jvm->memory += blob_memory(blob);
    return blob;
}

static struct blob *load_blob(struct jvm *jvm, uint64_t address, struct blob *known,
                              bool may_be_stale)
{
    jvm->trip->blob_address = address;
    jvm->trip->known_identity = known ? known->identity : 0;
    if (!travel(jvm))
        return NULL;
    struct blob *blob = TAKE_PTR(jvm->trip->blob);
    clear_trip(jvm->trip);
    // Unlike methods, the compilers' buffers come and go without a sign.
    if (!blob || (may_be_stale && blob->kind == BLOB_STUB)) {
        blob_free(blob);
        return NULL;
    }
    bool is_doomed = blob->is_doomed;
    if (known && known->identity == blob->identity) {
        blob_free(blob);
        blob = known;
    } else {
        keep_blob(jvm, blob);
    }
    blob->is_proven |= releases_allow(&jvm->history.code, jvm->time) && !is_doomed;
    blob->epoch = is_doomed && releases_allow(&jvm->history.code, jvm->time) ? 0 : jvm->code_epoch;
    return blob;
}

static bool is_current(const struct jvm *jvm, const struct blob *blob)
{
    return blob->epoch && blob->epoch == jvm->code_epoch;
}

static struct blob *find_blob(struct jvm *jvm, uint64_t address, bool may_be_stale)
{
    size_t slot = slot_after(jvm, address);
    struct blob *blob = slot < jvm->blobs.count ? jvm->blobs.items[slot].blob : NULL;
    if (blob && address < blob->start)
        blob = NULL;
    if (!blob || !is_current(jvm, blob))
        blob = code_map_heap(&jvm->facts.map, address) ? load_blob(jvm, address, blob, may_be_stale)
                                                       : NULL;
    if (!blob || (may_be_stale && blob->kind == BLOB_STUB))
        return NULL;
    blob->used_at = jvm->time;
    return blob;
}

const struct blob *jvm_blob(struct jvm *jvm, uint64_t address, bool may_be_stale)
{
    return find_blob(jvm, address, may_be_stale);
}

const struct return_site *jvm_return_site(struct jvm *jvm, uint64_t address)
{
    if (!jvm->sites)
        jvm->sites = xcalloc(1 << RETURN_SITE_BITS, sizeof(*jvm->sites));
    struct return_site *site = &jvm->sites[address * 0x9e3779b97f4a7c15 >> (64 - RETURN_SITE_BITS)];
    if (site->blob && site->address == address && site->generation == jvm->generation &&
        is_current(jvm, site->blob)) {
        site->blob->used_at = jvm->time;
        return site;
    }
    struct blob *blob = find_blob(jvm, address, true);
    const struct debug_point *point = blob ? blob_point_from(blob, address) : NULL;
    if (!point || blob->code + point->offset != address || !blob->frame_size ||
        blob_is_deopt_return(blob, address))
        return NULL;
    *site = (struct return_site){address, blob, point->scope, jvm->generation};
    return site;
}

const char *jvm_shared_time(struct jvm *jvm, uint64_t address)
{
    struct blob *blob = find_blob(jvm, address, true);
    if (!blob || !blob->is_proven)
        return NULL;
    struct surroundings around = blob_surroundings(blob, address);
    VEC_FOREACH (shared, &blob->shared_times) {
        if (blob_is_same_activation(blob, shared->around.scope, around.scope) &&
            blob_is_same_activation(blob, shared->around.likely_scope, around.likely_scope))
            return shared->name;
    }
    if (jvm->saved_work <= 0)
        return NULL;
    jvm->saved_work -= (blob->points.count + blob->scopes.count) / POINTS_PER_WORK;
    inlining_question_ask(&jvm->trip->question, blob, around);
    if (!travel(jvm))
        return NULL;
    // Otherwise the blob, or methods in it, may have made way for others.
    bool is_sound = is_current(jvm, blob) && releases_allow(&jvm->history.methods, jvm->time);
    char *name = is_sound ? TAKE_PTR(jvm->trip->answer) : NULL;
    clear_trip(jvm->trip);
    if (name) {
        size_t size = sizeof(struct shared_time) + strlen(name);
        vec_push(&blob->shared_times, {around, name});
        blob->shared_times_memory += size;
        jvm->memory += size;
    }
    return name;
}

uint64_t jvm_call_target(struct jvm *jvm, uint64_t return_address)
{
    // The map cannot hold 0, so targets are kept inverted.
    void *kept = u64map_get(&jvm->call_targets, return_address);
    if (kept)
        return ~(uintptr_t)kept;
    jvm->trip->return_address = return_address;
    if (!travel(jvm))
        return 0;
    uint64_t target = jvm->trip->call_target;
    clear_trip(jvm->trip);
    if (jvm->call_targets.count == MAX_CALL_TARGETS)
        u64map_free(&jvm->call_targets);
    if (~target)
        u64map_put(&jvm->call_targets, return_address, (void *)~target);
    return target;
}

static struct java_method *current_method(struct jvm *jvm, uint64_t address)
{
    struct java_method *method = u64map_get(&jvm->methods, address);
    if (!method || method->epoch != jvm->method_epoch)
        return NULL;
    method->used_at = jvm->time;
    return method;
}

uint64_t jvm_method_epoch(const struct jvm *jvm)
{
    return jvm->method_epoch;
}

struct java_method *jvm_method(struct jvm *jvm, uint64_t address)
{
    struct java_method *method = current_method(jvm, address);
    return method && method->is_proven ? method : NULL;
}

bool jvm_want_method(struct jvm *jvm, uint64_t address)
{
    if (current_method(jvm, address))
        return false;
    VEC_FOREACH (wanted, &jvm->trip->methods) {
        if (wanted->address == address)
            return true;
    }
    if (jvm->trip->methods.count < MAX_RUNTIME_FRAMES)
        vec_push(&jvm->trip->methods, (struct wanted_method){.address = address});
    return true;
}

void jvm_load_methods(struct jvm *jvm)
{
    if (!travel(jvm))
        return;
    if (jvm->memory > MAX_CACHE_MEMORY)
        tidy(jvm);
    VEC_FOREACH (wanted, &jvm->trip->methods) {
        if (!wanted->method)
            continue;
        struct java_method *method = u64map_get(&jvm->methods, wanted->address);
        if (!method || !java_method_equal(method, wanted->method)) {
            jvm->memory += wanted->method->memory - (size_t)(method ? method->memory : 0);
            free(method);
            method = TAKE_PTR(wanted->method);
            u64map_put(&jvm->methods, wanted->address, method);
        }
        // After two unloadings, its class may have made way for another and come back.
        method->is_proven &= jvm->history.unloadings - method->unloadings < 2;
        method->unloadings = jvm->history.unloadings;
        method->is_proven |= releases_allow(&jvm->history.methods, jvm->time);
        method->epoch = jvm->method_epoch;
        method->used_at = jvm->time;
    }
    clear_trip(jvm->trip);
}
