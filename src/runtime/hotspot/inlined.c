#include "runtime/hotspot/inlined.h"

#include "base/buffer.h"
#include "base/text.h"
#include "runtime/hotspot/bytecodes.h"
#include "runtime/hotspot/method.h"

// More would make the name unreadable.
#define MAX_CANDIDATES 12
// The default of -XX:FreqInlineSize.
#define MAX_INLINED_SIZE 325
// In reads, for the calls of one question and again for its receivers. They take half a
// millisecond.
#define MAX_WORK 512
// Lambdas and the stages of streams have fewer methods. A larger class takes too many reads.
#define MAX_SEARCHED_METHODS 12
#define MAX_METADATA 64
// Calls with later points count as possibly inlined.
#define MAX_OWN_POINTS 1024
// In the flags of a ConstantPoolCacheEntry.
#define IS_FINAL_CALL (1U << 20)

struct outline {
    uint64_t method, body, pool;
    uint32_t code_size, name;
};

struct named_method {
    uint64_t name, method;
};

struct search {
    const struct inlining_question *question;
    const struct jvm_layout *layout;
    struct remote *remote;
    uint64_t work_limit;
    struct outline found[1 + MAX_CANDIDATES]; // the method itself comes first
    size_t count, followed;
    VEC(struct named_method) receivers;
    bool has_read_receivers, may_have_inlined, has_more;
};

#define FETCH(address, field) jvm_fetch(search->layout, search->remote, address, field)

static bool has_time(const struct search *search)
{
    return search->remote->work < search->work_limit;
}

static struct outline outline_of(struct search *search, uint64_t method)
{
    const struct jvm_layout *layout = search->layout;
    uint8_t bytes[MAX_JVM_STRUCT_SIZE];
    uint64_t address = FETCH(method, METHOD_BODY);
    struct reader body = remote_read(search->remote, address, bytes, layout->sizes[TYPE_BODY]);
    return (struct outline){.method = method,
                            .body = address,
                            .pool = jvm_field(layout, &body, BODY_POOL),
                            .code_size = jvm_field(layout, &body, BODY_CODE_SIZE),
                            .name = jvm_field(layout, &body, BODY_NAME)};
}

static uint64_t constant(struct search *search, uint64_t pool, uint16_t index)
{
    return remote_pointer(search->remote,
                          pool + search->layout->sizes[TYPE_POOL] + index * sizeof(uint64_t));
}

static void add_candidate(struct search *search, uint64_t method, bool is_recorded)
{
    for (size_t i = 0; i < search->count; i++) {
        if (search->found[i].method == method) {
            search->may_have_inlined = true;
            return;
        }
    }
    if (search->count == ARRAY_SIZE(search->found)) {
        search->has_more = true;
        return;
    }
    struct outline outline = outline_of(search, method);
    if (is_recorded || (outline.code_size && outline.code_size <= MAX_INLINED_SIZE)) {
        search->found[search->count++] = outline;
        search->may_have_inlined = true;
    }
}

static void add_receiver(struct search *search, uint64_t method)
{
    struct outline outline = outline_of(search, method);
    uint64_t name = outline.pool ? constant(search, outline.pool, outline.name) : 0;
    if (name)
        vec_push(&search->receivers, {name, method});
}

// To inline a virtual call, the JIT checks the receiver's class or relies on there being one such
// method. Either is then among its metadata. An entry is tried as both, as no wrong guess has the
// address of a name.
static void read_receivers(struct search *search)
{
    const struct inlining_question *question = search->question;
    uint64_t entries[MAX_METADATA], methods[MAX_SEARCHED_METHODS];
    struct reader metadata = remote_read(search->remote, question->metadata, entries,
                                         MIN(question->metadata_size, sizeof(entries)));
    uint64_t started = search->remote->work;
    search->has_read_receivers = true;
    while (reader_left(&metadata) && search->remote->work < started + MAX_WORK) {
        uint64_t entry = reader_u64(&metadata), array = FETCH(entry, CLASS_METHODS);
        uint64_t count = remote_number(search->remote, array, sizeof(uint32_t));
        add_receiver(search, entry);
        if (count > MAX_SEARCHED_METHODS)
            continue;
        struct reader list = remote_read(search->remote, array + sizeof(uint64_t), methods,
                                         count * sizeof(*methods));
        while (reader_left(&list))
            add_receiver(search, reader_u64(&list));
    }
    search->work_limit += search->remote->work - started;
}

struct call_entry {
    uint64_t target; // 0 unless the interpreter has bound the call to one method
    uint16_t constant;
};

static struct call_entry read_entry(struct search *search, uint64_t pool, struct bytecode_call call)
{
    const struct jvm_layout *layout = search->layout;
    uint8_t bytes[MAX_JVM_STRUCT_SIZE];
    uint64_t cache = FETCH(pool, POOL_CACHE), size = layout->sizes[TYPE_CALL];
    uint64_t first = layout->version > 21 ? FETCH(cache, CACHE_CALLS) + sizeof(uint64_t)
                                          : cache + layout->sizes[TYPE_CACHE];
    struct reader entry = remote_read(search->remote, first + call.entry * size, bytes, size);
    struct call_entry found = {.constant = jvm_field(layout, &entry, CALL_CONSTANT)};
    if (layout->version > 21) // which starts with the method, if the call has a fixed one
        found.target = reader_u64(&entry);
    else if (call.kind != CALL_VIRTUAL)
        found.target = jvm_field(layout, &entry, CALL_FIXED_TARGET);
    else if (jvm_field(layout, &entry, CALL_FLAGS) & IS_FINAL_CALL)
        found.target = jvm_field(layout, &entry, CALL_FINAL_TARGET);
    return found;
}

static void follow_call(struct search *search, uint64_t pool, struct bytecode_call call)
{
    struct call_entry entry = read_entry(search, pool, call);
    if (entry.target)
        add_candidate(search, entry.target, false);
    if (entry.target && call.kind != CALL_VIRTUAL)
        return;
    search->may_have_inlined = true;
    if (call.kind != CALL_VIRTUAL)
        return;
    // A reference has its name and type in the upper half, and these have the name in the lower.
    uint64_t name_and_type = constant(search, pool, constant(search, pool, entry.constant) >> 16);
    uint64_t name = constant(search, pool, name_and_type);
    if (!search->has_read_receivers)
        read_receivers(search);
    VEC_FOREACH (receiver, &search->receivers) {
        if (receiver->name == name)
            add_candidate(search, receiver->method, false);
    }
}

static bool has_point(const struct inlining_question *question, uint32_t position)
{
    VEC_FOREACH (bytecode, &question->bytecodes) {
        if (*bytecode == position)
            return true;
    }
    return false;
}

static void follow_calls(struct search *search, const struct outline *caller)
{
    AUTO_FREE void *bytes = xreallocarray(NULL, 1, (uint16_t)caller->code_size + 1);
    struct reader code =
        remote_read(search->remote, caller->body + search->layout->sizes[TYPE_BODY], bytes,
                    (uint16_t)caller->code_size);
    for (struct bytecode_call call; (call = bytecodes_next_call(&code)).kind != CALL_NONE;) {
        // At other calls, the point may be that of a check of the receiver.
        if (caller == search->found && call.kind == CALL_STATIC &&
            has_point(search->question, call.position))
            continue;
        if (call.kind == CALL_OPAQUE) {
            search->may_have_inlined = true;
        } else if (has_time(search) && !search->has_more) {
            follow_call(search, caller->pool, call);
        } else {
            search->may_have_inlined = search->has_more = true;
            return;
        }
    }
}

static void follow_candidates(struct search *search)
{
    while (search->followed < search->count && !search->has_more)
        follow_calls(search, &search->found[search->followed++]);
}

// Without its package; a string to free, or NULL.
static char *short_name(struct search *search, uint64_t address)
{
    AUTO_FREE struct java_method *method =
        java_method_read(search->layout, search->remote, address);
    if (!method)
        return NULL;
    const char *name = method->function.name, *last_dot = strrchr(name, '.');
    const char *dot = memrchr(name, '.', last_dot - name);
    return xstrdup(dot ? dot + 1 : name);
}

static int compare_sizes(const void *a, const void *b)
{
    const struct outline *one = a, *other = b;
    return COMPARE(other->code_size, one->code_size) ?: COMPARE(one->method, other->method);
}

// The largest come first, as they are the likeliest to take time.
static char *describe(struct search *search)
{
    AUTO_FREE char *own_name = short_name(search, search->found[0].method);
    if (!own_name)
        return NULL;
    AUTO_BUFFER text = {0};
    string_list names = {0};
    buffer_printf(&text, "[%s or inlined", own_name);
    qsort(search->found + 1, search->count - 1, sizeof(*search->found), compare_sizes);
    for (size_t i = 1; i < search->count; i++) {
        AUTO_FREE char *name = short_name(search, search->found[i].method);
        bool is_new = name;
        VEC_FOREACH (earlier, &names)
            is_new = is_new && !text_equal(*earlier, name);
        if (is_new) {
            buffer_printf(&text, "%s %s", names.count ? "," : ":", name);
            vec_push(&names, TAKE_PTR(name));
        }
    }
    buffer_puts(&text, !names.count ? " code]" : search->has_more ? ", ...]" : "]");
    string_list_free(&names);
    return buffer_take(&text);
}

char *inlining_question_answer(const struct inlining_question *question,
                               const struct jvm_layout *layout, struct remote *remote)
{
    struct search search = {.question = question,
                            .layout = layout,
                            .remote = remote,
                            .work_limit = remote->work + MAX_WORK,
                            .count = 1,
                            .followed = 1};
    search.found[0] = outline_of(&search, question->method);
    if (!search.found[0].pool)
        return NULL;
    VEC_FOREACH (method, &question->likely) {
        add_candidate(&search, *method, true);
        follow_candidates(&search);
    }
    VEC_FOREACH (method, &question->recorded)
        add_candidate(&search, *method, true);
    follow_calls(&search, search.found);
    follow_candidates(&search);
    vec_free(&search.receivers);
    return search.may_have_inlined ? describe(&search) : xstrdup("");
}

void inlining_question_ask(struct inlining_question *question, const struct blob *blob,
                           struct surroundings around)
{
    uint32_t scope = around.scope;
    const struct scope *scopes = blob->scopes.items;
    question->method = scope == NO_SCOPE ? blob->method : scopes[scope].method;
    question->metadata = blob->metadata;
    question->metadata_size = blob->metadata_size;
    for (uint32_t i = around.likely_scope;
         i != NO_SCOPE && !blob_is_same_activation(blob, i, scope); i = scopes[i].caller)
        vec_push(&question->likely, scopes[i].method);
    // A scope comes after its caller's.
    AUTO_FREE bool *is_within = xcalloc(blob->scopes.count + 1, sizeof(bool));
    for (uint32_t i = 0; i < blob->scopes.count; i++) {
        if (blob_is_same_activation(blob, i, scope)) {
            is_within[i] = true;
        } else if (scopes[i].caller != NO_SCOPE && is_within[scopes[i].caller]) {
            is_within[i] = true;
            vec_push(&question->recorded, scopes[i].method);
        }
    }
    VEC_FOREACH (point, &blob->points) {
        if (question->bytecodes.count < MAX_OWN_POINTS &&
            blob_is_same_activation(blob, point->scope, scope))
            vec_push(&question->bytecodes, scopes[point->scope].bytecode);
    }
}

void inlining_question_free(struct inlining_question *question)
{
    vec_free(&question->likely);
    vec_free(&question->recorded);
    vec_free(&question->bytecodes);
    *question = (struct inlining_question){0};
}
