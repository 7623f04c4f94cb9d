// The inside of the names worker.
#include <malloc.h>

#include "symbol/symbolizer.h"
#include "worker/protocol/debug_protocol.h"
#include "worker/protocol/names_protocol.h"
#include "worker/sandboxed/debug_request.h"
#include "worker/sandboxed/serve.h"

// A file stays open from one of the daemon's intervals to the next, but no longer: a mapping pins
// a deleted file and its mount.
#define KEEP_TIME (12 * SECOND)
#define MAX_OPEN_FILES 64
#define SMALLEST_PAGE (4 * KIB)
// Past these, files other than the current one are closed.
#define NAMES_HEAP_BUDGET (4 * MIB)
#define LINES_HEAP_BUDGET (16 * MIB)
// Each offset may lie in a unit with a file of its own, or in code that has to be analyzed. Past
// either of these, a reply ends early.
#define MAX_REPLY_TIME SECOND
#define MAX_SEARCHES (RELAY_MAX_MESSAGES / 4)

struct open_file {
    uint64_t id;
    uint32_t effort;
    uint64_t last_use;
    struct elf_file *elf;
    struct symbolizer *symbolizer;
};

struct state {
    VEC(struct open_file) files; // the least recently used first
    size_t searches;             // for debug files, during this request
};

static void *start(void)
{
    // With a fixed threshold, large tables go back to the system as soon as they are freed.
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    return NEW(struct state);
}

static void close_file(struct state *state, size_t index)
{
    symbolizer_free(state->files.items[index].symbolizer);
    elf_file_free(state->files.items[index].elf);
    vec_splice(&state->files, index, 1, NULL, 0);
}

static void rest(void *context)
{
    struct state *state = context;
    while (state->files.count)
        close_file(state, 0);
}

static bool is_over_budget(uint32_t effort)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd >
           (effort == EFFORT_LINES ? LINES_HEAP_BUDGET : NAMES_HEAP_BUDGET);
}

static void make_room(struct state *state, uint32_t effort, uint64_t now)
{
    while (state->files.count &&
           (state->files.count >= MAX_OPEN_FILES ||
            now - state->files.items[0].last_use > KEEP_TIME || is_over_budget(effort)))
        close_file(state, 0);
}

// A debug file keeps its binary's addresses but not its offsets. Those follow from the mapping,
// which starts at the page that holds the start of the code segment.
static void restore_offsets(struct elf_file *file, const struct names_request *request)
{
    uint64_t mapping_offset = request->mapping_offset;
    size_t code_segments = 0;
    VEC_FOREACH (segment, &file->segments)
        code_segments += segment->p_type == PT_LOAD && segment->p_flags & PF_X;
    VEC_FOREACH (segment, &file->segments) {
        bool is_known = code_segments == 1 && segment->p_flags & PF_X &&
                        segment->p_memsz <= request->mapping_size;
        uint64_t alignment = MAX(segment->p_align, SMALLEST_PAGE);
        // Offset and address are equal modulo the alignment, whatever the page size was.
        segment->p_offset = mapping_offset + (segment->p_vaddr - mapping_offset) % alignment;
        segment->p_filesz = is_known ? segment->p_memsz : 0;
    }
}

static void count_offsets_from_text(struct elf_file *file)
{
    GElf_Shdr text;
    file->segments.count = 0;
    if (elf_file_find_section(file, ".text", &text))
        vec_push(&file->segments,
                 {.p_type = PT_LOAD, .p_vaddr = text.sh_addr, .p_filesz = text.sh_size});
}

static int open_debug_file(void *context, struct debug_query *query)
{
    ((struct state *)context)->searches++;
    return debug_request_source().open(NULL, query);
}

static struct open_file *use_file(struct state *state, const struct names_request *request, int fd)
{
    struct open_file file = {.id = request->file, .effort = request->effort};
    for (size_t i = 0; i < state->files.count && !file.elf; i++) {
        if (state->files.items[i].id != file.id)
            continue;
        if (request->reopens || state->files.items[i].effort != file.effort) {
            close_file(state, i);
            break;
        }
        file = state->files.items[i];
        vec_splice(&state->files, i, 1, NULL, 0);
    }
    file.last_use = clock_monotonic();
    make_room(state, file.effort, file.last_use);
    if (!file.elf && !(file.elf = elf_file_open(fd, NULL)))
        return NULL;
    if (!file.symbolizer) {
        if (request->is_kernel)
            count_offsets_from_text(file.elf);
        else if (!debug_contents_of(file.elf).has_code)
            restore_offsets(file.elf, request);
        struct symbolizer_options options = {
            .level = file.effort == EFFORT_LINES ? SYMBOLS_FULL : SYMBOLS_NAMES,
            .keep_mangled = file.effort == EFFORT_BARE,
            .ignores_code = file.effort == EFFORT_BARE || request->is_kernel,
            .finds_starts = true,
        };
        if (file.effort != EFFORT_BARE)
            options.debug = (struct debug_source){
                .open = open_debug_file, .notice = debug_request_source().notice, .context = state};
        file.symbolizer = symbolizer_open(file.elf, &options);
    }
    vec_push(&state->files, file);
    return &state->files.items[state->files.count - 1];
}

static void put_string(struct buffer *reply, const char *text)
{
    buffer_append(reply, text, strlen(text) + 1);
}

// Returns the end of the offsets that the answer covers.
static uint64_t put_answer(struct buffer *reply, const struct symbol_answer *found, uint64_t offset)
{
    uint64_t first = offset - MIN(offset - found->offsets.start, (uint64_t)INT32_MAX);
    struct names_answer header = {.start = first,
                                  .size = MIN(found->offsets.end - first, UINT32_MAX),
                                  .frame_count = found->count,
                                  .function_start = found->start};
    buffer_append(reply, &header, sizeof(header));
    for (size_t i = 0; i < found->count; i++) {
        const struct symbol_frame *frame = &found->frames[i];
        struct names_frame numbers = {frame->line, frame->column, frame->start_line};
        buffer_append(reply, &numbers, sizeof(numbers));
        put_string(reply, frame->name);
        put_string(reply, frame->system_name);
        put_string(reply, frame->file);
    }
    return header.start + header.size;
}

// Answers for the functions from `start` that end by `end`, while `room` for more answers lasts.
static void put_functions(struct symbolizer *symbolizer, uint64_t start, uint64_t end, size_t *room,
                          struct buffer *reply)
{
    while (start < end && *room && reply->size < NAMES_FULL_REPLY_SIZE / 2) {
        struct symbol_answer found = symbolizer_lookup(symbolizer, start);
        if ((found.count || found.start) && found.offsets.end <= end) {
            put_answer(reply, &found, start);
            --*room;
        }
        start = MAX(found.offsets.end, start + 1);
    }
}

static bool should_end_early(const struct state *state, const struct open_file *file,
                             const struct buffer *reply)
{
    return reply->size >= NAMES_FULL_REPLY_SIZE || state->searches >= MAX_SEARCHES ||
           clock_monotonic() - file->last_use > MAX_REPLY_TIME;
}

static void put_answers(const struct state *state, const struct open_file *file,
                        const struct names_request *request, struct reader *offsets,
                        struct buffer *reply)
{
    struct symbolizer *symbolizer = file->symbolizer;
    // The offsets whose functions are all given, unasked.
    struct span whole = {0};
    if (request->wants_all)
        whole =
            (struct span){request->mapping_offset, request->mapping_offset + request->mapping_size};
    size_t spare = NAMES_MAX_OFFSETS - request->count;
    uint64_t covered = 0;
    for (uint32_t i = 0; i < request->count && !(i && should_end_early(state, file, reply)); i++) {
        uint64_t offset = reader_u64(offsets), covered_before = covered;
        if (offset < covered)
            continue;
        put_functions(symbolizer, MAX(covered, whole.start), MIN(offset, whole.end), &spare, reply);
        struct symbol_answer found = symbolizer_lookup(symbolizer, offset);
        covered = put_answer(reply, &found, offset);
        // So that the daemon does not have the same code analyzed for each new function.
        if (file->effort == EFFORT_NAMES && offset >= whole.end &&
            found.analyzed.start < found.analyzed.end) {
            whole = found.analyzed;
            put_functions(symbolizer, MAX(covered_before, whole.start), found.offsets.start, &spare,
                          reply);
        }
    }
    put_functions(symbolizer, MAX(covered, whole.start), whole.end, &spare, reply);
}

static enum names_status name_offsets(struct state *state, struct reader *input, int fd,
                                      struct buffer *reply)
{
    struct names_request request;
    if (!reader_copy(input, &request, sizeof(request)) || !file_stamp_holds(fd, &request.stamp))
        return NAMES_CHANGED;
    struct open_file *file = use_file(state, &request, fd);
    if (!file)
        return NAMES_NOT_ELF;
    state->searches = 0;
    put_answers(state, file, &request, input, reply);
    symbolizer_release_pages(file->symbolizer);
    if (file_stamp_holds(fd, &request.stamp))
        return NAMES_DONE;
    close_file(state, state->files.count - 1);
    return NAMES_CHANGED;
}

static enum names_status identify(int fd, struct buffer *reply)
{
    CLEANUP(elf_file_freep) struct elf_file *file = elf_file_open(fd, NULL);
    if (!file)
        return NAMES_NOT_ELF;
    struct debug_contents contents = debug_contents_of(file);
    buffer_append(reply, &contents, sizeof(contents));
    return NAMES_DONE;
}

static void answer(void *state, const struct buffer *request, int fd, struct buffer *reply)
{
    struct reader input = reader_of(request->data, request->size);
    buffer_extend(reply, 1);
    enum names_status status =
        request->size ? name_offsets(state, &input, fd, reply) : identify(fd, reply);
    reply->data[0] = (char)status;
}

const struct worker_kind names_worker = {
    .name = "names",
    .memory_limit = 2 * GIB,
    .time_limit = 300,
    .idle_period = KEEP_TIME,
    .start = start,
    .answer = answer,
    .rest = rest,
};
