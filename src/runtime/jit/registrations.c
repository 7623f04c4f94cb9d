#include "runtime/jit/registrations.h"

#include <sys/uio.h>
#include <xxhash.h>

#include "base/reader.h"

#define WORD sizeof(uint64_t)
#define PAGE (4 * KIB)
// About a tenth of a second, or 20,000 registrations. The rest of a list is left out.
#define MAX_COST 65536
// Each has at least seven children.
#define MAX_TREE_DEPTH 8

// As in GDB's manual, "JIT Compilation Interface".
struct jit_descriptor {
    uint32_t version, action;
    uint64_t relevant_entry, first_entry;
};

struct jit_code_entry {
    uint64_t next, previous, object, size;
};

// libgcc's `struct object` (unwind-dw2-fde.h). Before GCC 13 these form two lists.
struct frame_object {
    uint64_t first_address, text_base, data_base;
    uint64_t data; // .eh_frame, or once it is sorted a vector that begins with that address
    uint64_t flags, next;
};
#define IS_SORTED 1
#define IS_FROM_ARRAY 2

// Since then they hang in trees (unwind-dw2-btree.h).
struct tree_node {
    uint64_t lock;
    uint32_t count, is_leaf;
    union {
        struct {
            uint64_t separator, node;
        } children[15];
        struct {
            uint64_t start, size, object;
        } entries[10];
    };
};

// LLVM's libunwind keeps an array of these (DwarfFDECache), with pointers to its start, its end and
// the end of its room.
struct cached_function {
    uint64_t module, start, end, description;
};
#define FIRST_CACHE_SIZE (64 * sizeof(struct cached_function))

struct scanning {
    pid_t thread, pid;
    enum code_part_kind kind;
    struct registration_scan scan;
    bool has_failed;
    size_t head_count;
    struct list_head heads[];
};

static size_t read_some(struct scanning *scanning, uint64_t address, void *out, size_t size)
{
    if (!address || scanning->scan.cost > MAX_COST)
        return 0;
    scanning->scan.cost += howmany(size, PAGE);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    struct iovec local = {out, size}, remote = {(void *)address, size};
    ssize_t done = process_vm_readv(scanning->thread, &local, 1, &remote, 1, 0);
    if (done < 0 && errno == ESRCH)
        done = process_vm_readv(scanning->thread = scanning->pid, &local, 1, &remote, 1, 0);
    scanning->has_failed |= done < 0 && errno != EFAULT;
    return MAX(done, 0);
}

static bool read_all(struct scanning *scanning, uint64_t address, void *out, size_t size)
{
    return read_some(scanning, address, out, size) == size;
}

// Its ends hold the headers, with the code's addresses, and most often the names.
static uint64_t key_of_object(struct scanning *scanning, const struct jit_code_entry *entry)
{
    char ends[2 * PAGE];
    size_t size = MIN(entry->size, sizeof(ends)), first = size < entry->size ? PAGE : size;
    if (!read_all(scanning, entry->object, ends, first) ||
        (first < size &&
         !read_all(scanning, entry->object + entry->size - PAGE, ends + PAGE, PAGE)))
        return 0;
    return XXH3_64bits_withSeed(ends, size, entry->object ^ entry->size << 48);
}

static void scan_objects(struct scanning *scanning)
{
    AUTO_VEC(uint64_t) firsts = {0};
    uint64_t signature = 1;
    struct jit_code_entry entry;
    for (size_t i = 0; i < scanning->head_count; i++) {
        struct jit_descriptor descriptor;
        if (!read_all(scanning, scanning->heads[i].address, &descriptor, sizeof(descriptor)))
            continue;
        vec_push(&firsts, descriptor.first_entry);
        signature = XXH3_64bits_withSeed(&descriptor, sizeof(descriptor), signature);
        // A new entry may lie where the last one did.
        if (read_all(scanning, descriptor.relevant_entry, &entry, sizeof(entry)))
            signature += key_of_object(scanning, &entry);
    }
    scanning->scan.is_unchanged = signature == scanning->scan.signature;
    scanning->scan.signature = signature;
    for (size_t i = 0; !scanning->scan.is_unchanged && i < firsts.count; i++) {
        for (entry.next = firsts.items[i]; read_all(scanning, entry.next, &entry, sizeof(entry));) {
            uint64_t key = entry.size <= MAX_CODE_PART_SIZE ? key_of_object(scanning, &entry) : 0;
            if (key)
                vec_push(&scanning->scan.found, {entry.object, entry.size, key});
        }
    }
}

// Its size is told nowhere: each entry begins with its length, and a zero follows the last.
static void add_eh_frame(struct scanning *scanning, uint64_t address)
{
    AUTO_FREE uint8_t *bytes = NULL;
    size_t size = 0, done = 0;
    for (size_t room = PAGE; room <= MAX_CODE_PART_SIZE; room *= 2) {
        bytes = xreallocarray(bytes, 1, room);
        done += read_some(scanning, address + done, bytes + done, room - done);
        struct reader entries = reader_of(bytes, done);
        reader_seek(&entries, size);
        for (uint32_t length; (length = reader_u32(&entries)) && reader_bytes(&entries, length);)
            size = entries.position;
        if (!entries.failed || done < room)
            break;
    }
    if (size)
        vec_push(&scanning->scan.found,
                 {address, size, XXH3_64bits_withSeed(bytes, size, address)});
}

// Returns the next in its list, or 0 if it is no such object.
static uint64_t add_frame_object(struct scanning *scanning, uint64_t address)
{
    struct frame_object object;
    if (!read_all(scanning, address, &object, sizeof(object)) || !object.first_address ||
        object.text_base || object.data_base || object.flags & IS_FROM_ARRAY ||
        (object.flags & IS_SORTED && !read_all(scanning, object.data, &object.data, WORD)))
        return 0;
    add_eh_frame(scanning, object.data);
    return object.next;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static bool add_tree(struct scanning *scanning, uint64_t address, unsigned depth)
{
    struct tree_node node;
    if (depth == MAX_TREE_DEPTH || !read_all(scanning, address, &node, sizeof(node)) ||
        node.is_leaf > 1 || !node.count ||
        node.count > (node.is_leaf ? ARRAY_SIZE(node.entries) : ARRAY_SIZE(node.children)))
        return false;
    for (size_t i = 0; i < node.count; i++) {
        // A second tree has the same objects by their own address, each with a size of 1.
        if (node.is_leaf && node.entries[i].size > 1)
            add_frame_object(scanning, node.entries[i].object);
        else if (!node.is_leaf)
            add_tree(scanning, node.children[i].node, depth + 1);
    }
    return true;
}

// Each description is registered alone. The unwind data begins with the entry that it refers to.
static void add_cached(struct scanning *scanning, const struct cached_function *function)
{
    const struct registration_scan *scan = &scanning->scan;
    const struct registration *last =
        scan->found.count ? &scan->found.items[scan->found.count - 1] : NULL;
    uint32_t to_common;
    uint64_t place = function->description + sizeof(uint32_t);
    if (!(last && function->description - last->address < last->size) &&
        read_all(scanning, place, &to_common, sizeof(to_common)))
        add_eh_frame(scanning, place - to_common);
}

// Compilers put the three pointers in either order.
static bool add_cache(struct scanning *scanning, const uint64_t pointers[3])
{
    uint64_t start = MIN(pointers[0], pointers[2]), room = MAX(pointers[0], pointers[2]) - start;
    uint64_t size = pointers[1] - start;
    if (start < PAGE || room < FIRST_CACHE_SIZE || room > MAX_CODE_PART_SIZE || room & (room - 1) ||
        size > room || size % sizeof(struct cached_function))
        return false;
    AUTO_FREE struct cached_function *functions = xcalloc(1, room);
    size_t count = read_some(scanning, start, functions, size) / sizeof(*functions);
    for (size_t i = 0; i < count; i++)
        add_cached(scanning, &functions[i]);
    return true;
}

// A stripped library does not tell which of its few variables are the heads, so each is tried. What
// only looks like unwind data does no harm: the worker finds no function in it.
static void scan_variables(struct scanning *scanning, const struct list_head *head)
{
    uint64_t words[MAX_HEAD_SIZE / WORD];
    size_t count = read_some(scanning, head->address, words, MIN(head->size, sizeof(words))) / WORD;
    size_t initialized = MIN(head->initialized_size / WORD, count);
    for (size_t i = 0; i + 3 <= initialized; i++) {
        if (add_cache(scanning, &words[i]))
            return;
    }
    for (uint64_t *word = words + initialized; word < words + count; word++) {
        if (*word < PAGE || *word % WORD || add_tree(scanning, *word, 0))
            continue;
        while (*word)
            *word = add_frame_object(scanning, *word);
    }
}

static void scan_now(void *data)
{
    struct scanning *scanning = data;
    if (scanning->kind == CODE_PART_OBJECT)
        scan_objects(scanning);
    for (size_t i = 0; scanning->kind == CODE_PART_EH_FRAME && i < scanning->head_count; i++)
        scan_variables(scanning, &scanning->heads[i]);
}

static void free_scanning(void *data)
{
    vec_free(&((struct scanning *)data)->scan.found);
    free(data);
}

bool registrations_scan(struct target *target, enum code_part_kind kind, const list_heads *heads,
                        struct registration_scan *scan)
{
    size_t size = heads->count * sizeof(*heads->items);
    struct scanning *scanning = xcalloc(1, sizeof(*scanning) + size);
    *scanning = (struct scanning){.thread = target->process->thread,
                                  .pid = target->process->pid,
                                  .kind = kind,
                                  .scan.signature = scan->signature,
                                  .head_count = heads->count};
    memcpy(scanning->heads, heads->items, size);
    if (!target_run(target, scan_now, free_scanning, scanning))
        return false;
    bool has_failed = scanning->has_failed;
    *scan = scanning->scan;
    free(scanning);
    return !has_failed;
}
