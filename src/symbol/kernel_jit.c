#include "symbol/kernel_jit.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "symbol/bpf_info.h"

// Removed functions beyond these are forgotten early, the oldest first.
#define MAX_REMOVED_FUNCTIONS 1024
// A pinned address is the serial number and then 32 bits of offset. Its top bit is clear, unlike
// that of any kernel address.
#define MAX_SERIAL INT32_MAX

struct kernel_jit {
    enum symbols_level level;
    VEC(struct kernel_jit_function) functions;
    size_t removed_count;
    uint32_t newest_program; // IDs rise, so later programs are found by listing on from here
    uint32_t last_serial;
    bool is_listed, said_cannot_list;
};

struct kernel_jit *kernel_jit_new(enum symbols_level level)
{
    struct kernel_jit *jit = NEW(struct kernel_jit);
    jit->level = level;
    for (uint32_t id = 0; bpf_info_next_id(&id, NULL) == 0;)
        jit->newest_program = id;
    return jit;
}

static void free_function(struct kernel_jit_function *function)
{
    free(function->symbol);
    free(function->name);
    vec_free(&function->lines);
    string_list_free(&function->files);
}

void kernel_jit_free(struct kernel_jit *jit)
{
    VEC_FOREACH (function, &jit->functions)
        free_function(function);
    vec_free(&jit->functions);
    free(jit);
}

void kernel_jit_expire(struct kernel_jit *jit, uint64_t time)
{
    size_t kept = 0;
    VEC_FOREACH (function, &jit->functions) {
        if (function->removed && function->removed < time) {
            free_function(function);
            jit->removed_count--;
        } else {
            jit->functions.items[kept++] = *function;
        }
    }
    jit->functions.count = kept;
}

static void mark_removed(struct kernel_jit *jit, struct kernel_jit_function *function,
                         uint64_t time)
{
    function->removed = time;
    jit->removed_count++;
}

static void forget_oldest_removed(struct kernel_jit *jit)
{
    while (jit->removed_count > MAX_REMOVED_FUNCTIONS) {
        uint64_t oldest = UINT64_MAX;
        VEC_FOREACH (function, &jit->functions)
            oldest = function->removed ? MIN(oldest, function->removed) : oldest;
        kernel_jit_expire(jit, oldest + 1);
    }
}

// Finds or adds the function that is there now. A listing does not know the symbol, and gives NULL.
static struct kernel_jit_function *present_function(struct kernel_jit *jit, uint64_t start,
                                                    uint64_t size, const char *symbol)
{
    VEC_FOREACH (function, &jit->functions) {
        if (function->start == start && function->size == size && !function->removed &&
            (!symbol || !function->symbol || text_equal(symbol, function->symbol)))
            return function;
    }
    vec_push(&jit->functions, (struct kernel_jit_function){.start = start, .size = size});
    return &jit->functions.items[jit->functions.count - 1];
}

static const char *keep_file_name(struct kernel_jit_function *function, const char *name)
{
    VEC_FOREACH (file, &function->files) {
        if (text_equal(*file, name))
            return *file;
    }
    vec_push(&function->files, xstrdup(name));
    return function->files.items[function->files.count - 1];
}

static void describe(struct kernel_jit_function *function, const struct bpf_info *info,
                     uint32_t index)
{
    const char *program = bpf_info_name(info), *own = bpf_info_function_name(info, index);
    if (index == 0 ? !*program : !*program || !*own)
        function->name = xstrdup(function->symbol);
    else
        function->name = index == 0 ? xstrdup(program) : xasprintf("%s:%s", program, own);

    uint32_t count = MIN(info->fields.nr_line_info, info->fields.nr_jited_line_info);
    for (uint32_t i = 0; info->line_info && info->jited_line_info && i < count; i++) {
        const struct bpf_line_info *record = &info->line_info[i];
        if (info->jited_line_info[i] - function->start >= function->size)
            continue;
        struct kernel_jit_line line = {
            .offset = info->jited_line_info[i] - function->start,
            .line = BPF_LINE_INFO_LINE_NUM(record->line_col),
            .column = BPF_LINE_INFO_LINE_COL(record->line_col),
            .file = keep_file_name(function, bpf_info_string(info, record->file_name_off)),
        };
        vec_push(&function->lines, line);
    }
}

static void add_program(struct kernel_jit *jit, const struct bpf_info *info, bool with_names)
{
    uint32_t count = MIN(info->fields.nr_jited_ksyms, info->fields.nr_jited_func_lens);
    for (uint32_t i = 0; info->jited_ksyms && info->jited_func_lens && i < count; i++) {
        AUTO_FREE char *symbol = with_names ? bpf_info_symbol(info, i) : NULL;
        struct kernel_jit_function *function =
            present_function(jit, info->jited_ksyms[i], info->jited_func_lens[i], symbol);
        function->program = info->fields.id;
        if (with_names && !function->name) {
            function->symbol = function->symbol ?: TAKE_PTR(symbol);
            describe(function, info, i);
        }
    }
}

static void read_program(struct kernel_jit *jit, uint32_t id)
{
    unsigned parts =
        BPF_INFO_RANGES | BPF_INFO_FUNCTIONS | (jit->level == SYMBOLS_FULL ? BPF_INFO_LINES : 0);
    CLEANUP(bpf_info_free) struct bpf_info info;
    if (bpf_info_read(id, parts, &info, NULL) == 0)
        add_program(jit, &info, true);
}

// Names and lines take the program's BTF, so a listing leaves them until a sample needs them.
void kernel_jit_list(struct kernel_jit *jit, pthread_mutex_t *mutex)
{
    if (jit->is_listed)
        return;
    jit->is_listed = true;
    pthread_mutex_unlock(mutex);
    struct error error;
    for (uint32_t id = 0; bpf_info_next_id(&id, &error) == 0;) {
        CLEANUP(bpf_info_free) struct bpf_info info;
        if (bpf_info_read(id, BPF_INFO_RANGES, &info, NULL) == 0) {
            LOCK_SCOPE(mutex);
            add_program(jit, &info, false);
        }
    }
    if (error.code != ENOENT)
        log_once(&jit->said_cannot_list, "BPF programs that were loaded earlier have no names: %s",
                 error.text);
    pthread_mutex_lock(mutex);
}

void kernel_jit_invalidate(struct kernel_jit *jit)
{
    uint64_t now = clock_realtime();
    VEC_FOREACH (function, &jit->functions) {
        uint32_t id = function->program - 1;
        if (function->program && !function->removed &&
            (bpf_info_next_id(&id, NULL) < 0 || id != function->program))
            mark_removed(jit, function, now);
    }
    forget_oldest_removed(jit);
    jit->is_listed = false;
}

void kernel_jit_note(struct kernel_jit *jit, uint64_t start, uint64_t size, const char *symbol,
                     bool is_removed, uint64_t time)
{
    // Some kernels before 6.11 give no name for the main function of a program with subprograms.
    struct kernel_jit_function *function =
        present_function(jit, start, size, *symbol ? symbol : NULL);
    if (!function->symbol && *symbol)
        function->symbol = xstrdup(symbol);
    if (is_removed) {
        if (function->serial && !function->is_pinned) {
            free_function(function);
            *function = jit->functions.items[--jit->functions.count];
        } else {
            mark_removed(jit, function, time);
            forget_oldest_removed(jit);
        }
        return;
    }
    function->serial = jit->last_serial = jit->last_serial % MAX_SERIAL + 1;
    while (bpf_info_next_id(&jit->newest_program, NULL) == 0)
        read_program(jit, jit->newest_program);
}

void kernel_jit_add_earlier(struct kernel_jit *jit, uint64_t start, uint64_t size,
                            const char *symbol)
{
    struct kernel_jit_function *function = present_function(jit, start, size, symbol);
    function->symbol = function->symbol ?: xstrdup(symbol);
}

uint64_t kernel_jit_pin(struct kernel_jit *jit, uint64_t address)
{
    VEC_FOREACH (function, &jit->functions) {
        if (address - function->start < function->size && function->serial && !function->removed) {
            function->is_pinned = true;
            return (uint64_t)function->serial << 32 | (address - function->start);
        }
    }
    return address;
}

static struct kernel_jit_function *find_only(struct kernel_jit *jit, uint64_t address)
{
    struct kernel_jit_function *found = NULL;
    VEC_FOREACH (function, &jit->functions) {
        if (function->serial ? function->serial != address >> 32
                             : address - function->start >= function->size)
            continue;
        if (found)
            return NULL;
        found = function;
    }
    return found;
}

const struct kernel_jit_function *kernel_jit_find(struct kernel_jit *jit, uint64_t address,
                                                  uint32_t *offset)
{
    struct kernel_jit_function *function = find_only(jit, address);
    if (function && function->program && !function->name && !function->removed) {
        read_program(jit, function->program);
        function = find_only(jit, address);
    }
    if (!function || !function->symbol)
        return NULL;
    *offset = function->serial ? address : address - function->start;
    return function;
}

const struct kernel_jit_line *kernel_jit_find_line(const struct kernel_jit_function *function,
                                                   uint32_t offset)
{
    const struct kernel_jit_line *found = NULL;
    VEC_FOREACH (line, &function->lines) {
        if (line->offset <= offset)
            found = line;
    }
    return found;
}
