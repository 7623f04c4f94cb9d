#include "rules/derived_choice.h"

#include "code/analysis.h"

// More code without tables than this is analysed in excerpts, each with a margin on both sides.
#define MAX_GAP_SIZE (4 * MIB)
#define MARGIN (128 * KIB)
_Static_assert(MAX_GAP_SIZE + 2 * MARGIN <= MAX_ANALYSIS_SIZE, "an analysis can take it");

static bool is_inside_gap(const struct described_file *file, const struct program *program,
                          uint64_t address)
{
    uint64_t start, end;
    return address - program->address - 1 < program->bytes.size - 1 &&
           !file->is_described(file->context, address, &start, &end) &&
           !file->is_described(file->context, address - 1, &start, &end);
}

// Functions without CFI call and jump into each other, so all that lie together are analysed at
// once. At its edges that takes in whole functions that have CFI, in case theirs is wrong.
static void widen_to_gap(const struct described_file *file, const struct program *program,
                         struct derived_range *range)
{
    const struct derived_range page = *range;
    while (range->end - range->start <= MAX_GAP_SIZE && is_inside_gap(file, program, range->start))
        range->start -= MIN(RULE_PATCH_SIZE, range->start);
    while (range->end - range->start <= MAX_GAP_SIZE && is_inside_gap(file, program, range->end))
        range->end += RULE_PATCH_SIZE;
    uint64_t start, end;
    if (range->end - range->start > MAX_GAP_SIZE) {
        range->start = page.start - MIN((page.start - page.bias) % EXCERPT_SIZE, page.start);
        range->end = range->start + EXCERPT_SIZE;
        range->code_start = range->start - MIN(MARGIN, range->start);
        range->code_end = range->end + MARGIN;
    } else {
        range->code_start = file->is_described(file->context, range->start, &start, &end) &&
                                    range->start - start <= MARGIN
                                ? start
                                : range->start;
        range->code_end = file->is_described(file->context, range->end - 1, &start, &end)
                              ? MIN(end, range->end + MARGIN)
                              : range->end;
    }
    range->code_start = MAX(range->code_start, program->address);
    range->code_end = MIN(range->code_end, program->address + program->bytes.size);
}

// A patch may hold constants too, and must come out the same whichever of its bytes is asked for.
static bool select_code_in_patch(const struct described_file *file, struct file_program *code,
                                 uint64_t start, uint64_t *bias)
{
    const struct program *program = &code->program;
    VEC_FOREACH (segment, &file->elf->segments) {
        uint64_t from = MAX(start, segment->p_offset), into = from - segment->p_offset;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
            from - start >= RULE_PATCH_SIZE || into >= segment->p_filesz)
            continue;
        file_program_select(code, file->elf, file->arch, segment->p_vaddr + into);
        if (!program->bytes.size)
            return false;
        // Where segments overlap, this may be another's code.
        uint64_t first = program->bytes.data - file->elf->image.data;
        *bias = program->address - first;
        if (first < start + RULE_PATCH_SIZE && start < first + program->bytes.size)
            return true;
    }
    return false;
}

struct derived_range derived_choose(const struct described_file *file, struct file_program *code,
                                    uint64_t offset)
{
    uint64_t start = offset - offset % RULE_PATCH_SIZE, bias;
    // Offsets and addresses differ by whole pages, or the file could not be mapped.
    if (!file->arch || !select_code_in_patch(file, code, start, &bias) || bias % RULE_PATCH_SIZE)
        return (struct derived_range){.start = start, .end = start + RULE_PATCH_SIZE};
    struct derived_range range = {bias, start + bias, start + bias + RULE_PATCH_SIZE, 0, 0};
    widen_to_gap(file, &code->program, &range);
    return range;
}
