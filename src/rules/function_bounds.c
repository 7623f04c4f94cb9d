#include "rules/function_bounds.h"

#include "code/analysis.h"
#include "rules/cfi.h"
#include "rules/file_program.h"

// Code without CFI is analyzed a window at a time, as a daemon meets new functions in every
// interval and cannot afford all of a file for each. A window takes about 4 ms.
#define WINDOW_SIZE (32 * KIB)
// On either side, for the decoder to fall in step, and for the functions that cross an edge.
#define MARGIN (8 * KIB)
// An interpreter's loop is about the longest that a function gets.
#define MAX_FUNCTION_SIZE (256 * KIB)

// The part of one aligned window that lies in one gap between CFI entries.
struct window {
    struct code_piece extent;
    // In order, without the padding between them. The first starts at 0 if it began earlier.
    VEC(struct code_piece) functions;
};

struct function_bounds {
    const struct elf_file *file;
    const struct arch *arch; // NULL if it is not known
    struct cfi *cfi;         // may be NULL
    struct file_program code;
    struct u64map windows; // by their starts
    struct code_piece analyzed;
};

struct function_bounds *function_bounds_open(const struct elf_file *file)
{
    struct function_bounds *bounds = NEW(struct function_bounds);
    bounds->file = file;
    bounds->arch = arch_of_machine(file->header.e_machine);
    bounds->cfi = bounds->arch ? cfi_open_eh_frame(file, bounds->arch) : NULL;
    return bounds;
}

void function_bounds_free(struct function_bounds *bounds)
{
    U64MAP_FOREACH (slot, &bounds->windows) {
        vec_free(&((struct window *)slot->value)->functions);
        free(slot->value);
    }
    u64map_free(&bounds->windows);
    file_program_free(&bounds->code);
    cfi_free(bounds->cfi);
    free(bounds);
}

// If it returns false, the piece is the gap between two entries.
static bool find_in_cfi(struct function_bounds *bounds, uint64_t address, struct code_piece *piece)
{
    struct cfi_function function = {.end = UINT64_MAX};
    bool is_found = bounds->cfi && cfi_find_function(bounds->cfi, address, &function);
    *piece = (struct code_piece){function.start, function.end};
    return is_found;
}

struct lister {
    struct window *window;
    uint64_t start; // of the function in hand
    bool goes_on;   // from the instruction before
    bool opens_gap; // so the first code is a function's, whatever it looks like
};

static void add_instruction(void *context, const struct analyzed_instruction *instruction)
{
    struct lister *lister = context;
    struct window *window = lister->window;
    bool is_filler = !lister->goes_on && !instruction->starts_function &&
                     (instruction->flow == FLOW_PADDING || instruction->flow == FLOW_STOP);
    lister->goes_on = !is_filler && flow_goes_on(instruction->flow);
    if (is_filler || instruction->address >= window->extent.end)
        return;
    if ((instruction->starts_function || lister->opens_gap) &&
        instruction->address >= window->extent.start)
        lister->start = instruction->address;
    lister->opens_gap = false;
    if (instruction->end <= window->extent.start)
        return;
    size_t count = window->functions.count;
    if (!count || window->functions.items[count - 1].start != lister->start)
        vec_push(&window->functions, {.start = lister->start});
    window->functions.items[window->functions.count - 1].end =
        MIN(instruction->end, window->extent.end);
}

static const struct window *window_at(struct function_bounds *bounds, uint64_t address,
                                      struct code_piece gap)
{
    uint64_t aligned = address - address % WINDOW_SIZE;
    struct code_piece extent = {MAX(aligned, gap.start), MIN(aligned + WINDOW_SIZE, gap.end)};
    struct window *window = u64map_get(&bounds->windows, extent.start);
    if (window)
        return window;
    window = NEW(struct window);
    window->extent = extent;
    if (!bounds->analyzed.end)
        bounds->analyzed = extent;
    u64map_put(&bounds->windows, extent.start, window);
    CLEANUP(analysis_freep)
    struct analysis *analysis =
        analysis_new(&bounds->code.program, extent.start - MIN(MARGIN, extent.start - gap.start),
                     MIN(extent.end + MARGIN, gap.end));
    struct lister lister = {.window = window, .opens_gap = extent.start == gap.start};
    analysis_visit(analysis, add_instruction, &lister);
    vec_shrink(&window->functions);
    return window;
}

// The start of the function that runs into the window that begins at `edge`, or 0.
static uint64_t start_before(struct function_bounds *bounds, uint64_t edge, struct code_piece gap)
{
    for (uint64_t at = edge; at > gap.start && edge - at < MAX_FUNCTION_SIZE;) {
        const struct window *window = window_at(bounds, at - 1, gap);
        size_t count = window->functions.count;
        if (count && window->functions.items[count - 1].start)
            return window->functions.items[count - 1].start;
        at = window->extent.start;
    }
    return 0;
}

static bool find_in_code(struct function_bounds *bounds, uint64_t address, struct code_piece gap,
                         struct code_piece *piece)
{
    const struct window *window = window_at(bounds, address, gap);
    const struct code_piece *functions = window->functions.items;
    size_t before = COUNT_LEADING(i, window->functions.count, functions[i].start <= address);
    *piece = window->extent;
    if (before < window->functions.count)
        piece->end = functions[before].start;
    if (!before)
        return false;
    const struct code_piece *function = &functions[before - 1];
    if (address >= function->end) {
        piece->start = function->end;
        return false;
    }
    uint64_t start = function->start ?: start_before(bounds, piece->start, gap);
    *piece = (struct code_piece){start ?: piece->start, function->end};
    return start;
}

// Shrinks a piece around the address, so that it crosses neither end of a range.
static void narrow(struct code_piece *piece, uint64_t address, uint64_t start, uint64_t size)
{
    const uint64_t edges[] = {start, start + size};
    for (size_t i = 0; i < ARRAY_SIZE(edges); i++) {
        if (edges[i] <= address)
            piece->start = MAX(piece->start, edges[i]);
        else
            piece->end = MIN(piece->end, edges[i]);
    }
}

bool function_bounds_find(struct function_bounds *bounds, uint64_t address,
                          struct code_piece *piece)
{
    if (find_in_cfi(bounds, address, piece))
        return true;
    VEC_FOREACH (segment, &bounds->file->segments) {
        if (segment->p_type == PT_LOAD)
            narrow(piece, address, segment->p_vaddr, segment->p_filesz);
    }
    const struct program *program = &bounds->code.program;
    bool is_code =
        bounds->arch && file_program_select(&bounds->code, bounds->file, bounds->arch, address);
    narrow(piece, address, program->address, program->bytes.size);
    return is_code && find_in_code(bounds, address, *piece, piece);
}

struct code_piece function_bounds_take_analyzed(struct function_bounds *bounds)
{
    struct code_piece analyzed = bounds->analyzed;
    bounds->analyzed = (struct code_piece){0};
    return analyzed;
}

// The analysis can miss the start of a function, which must not pass for more of the one before.
uint64_t function_bounds_follow(struct function_bounds *bounds, uint64_t entry,
                                struct code_piece piece)
{
    if (find_in_cfi(bounds, entry, &(struct code_piece){0}) ||
        !file_program_select(&bounds->code, bounds->file, bounds->arch, entry))
        return piece.end;
    struct effect_reader reader;
    effect_reader_start(&reader, &bounds->code.program, entry);
    for (uint64_t furthest = entry; reader.address <= furthest && reader.address < piece.end;) {
        struct effects at;
        effect_reader_next(&reader, &at);
        if ((at.flow == FLOW_BRANCH || at.flow == FLOW_JUMP) && at.target < piece.end)
            furthest = MAX(furthest, at.target);
        if (flow_goes_on(at.flow))
            furthest = MAX(furthest, reader.address);
    }
    return MIN(reader.address, piece.end);
}
