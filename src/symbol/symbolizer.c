#include "symbol/symbolizer.h"

#include "base/text.h"
#include "object/go_table.h"
#include "rules/function_bounds.h"
#include "symbol/demangle.h"
#include "symbol/dwarf_file.h"
#include "symbol/mini_debug.h"
#include "symbol/plt.h"
#include "symbol/symbol_table.h"

// In the order that they are asked.
enum {
    TABLE_STATIC, // the file's own, or a separate file's, or that in .gnu_debugdata
    TABLE_DYNAMIC,
    TABLE_COUNT,
};

struct symbolizer {
    struct symbolizer_options options;
    struct elf_file *file;
    struct elf_file *separate;
    struct mini_debug mini;
    struct symbol_table tables[TABLE_COUNT];
    struct plt plt;
    struct go_table *go;
    struct dwarf_file *dwarf;
    bool has_tried_dwarf;
    struct function_bounds *bounds; // NULL until it is needed

    // Of the last answer.
    frame_list frames;
    string_list texts;
};

struct symbolizer *symbolizer_open(struct elf_file *file, const struct symbolizer_options *options)
{
    struct symbolizer *symbolizer = NEW(struct symbolizer);
    symbolizer->options = *options;
    symbolizer->options.ignores_code |= !debug_contents_of(file).has_code;
    symbolizer->file = file;
    plt_init(&symbolizer->plt, file);
    symbolizer->go = go_table_open(file);
    symbolizer->tables[TABLE_DYNAMIC].symbols = elf_symbols_of_type(file, SHT_DYNSYM);

    struct elf_symbols *symbols = &symbolizer->tables[TABLE_STATIC].symbols;
    *symbols = elf_symbols_of_type(file, SHT_SYMTAB);
    if (!symbols->count || (options->level == SYMBOLS_FULL && !debug_contents_of(file).has_dwarf))
        symbolizer->separate = debug_file_open(file, &options->debug);
    if (symbolizer->separate) {
        struct elf_symbols separate = elf_symbols_of_type(symbolizer->separate, SHT_SYMTAB);
        *symbols = separate.count > symbols->count ? separate : *symbols;
    }
    if (!symbols->count && mini_debug_open(&symbolizer->mini, file))
        *symbols = elf_symbols_of_type(symbolizer->mini.file, SHT_SYMTAB);
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        symbol_table_free(&symbolizer->tables[i]);
    dwarf_file_freep(&symbolizer->dwarf);
    function_bounds_freep(&symbolizer->bounds);
    go_table_freep(&symbolizer->go);
    mini_debug_free(&symbolizer->mini);
    elf_file_freep(&symbolizer->separate);
    vec_free(&symbolizer->frames);
    string_list_free(&symbolizer->texts);
    free(symbolizer);
}

void symbolizer_release_pages(struct symbolizer *symbolizer)
{
    elf_file_release_pages(symbolizer->file);
    if (symbolizer->separate)
        elf_file_release_pages(symbolizer->separate);
    if (symbolizer->dwarf)
        dwarf_file_release_pages(symbolizer->dwarf);
}

static const char *keep(struct symbolizer *symbolizer, char *text)
{
    vec_push(&symbolizer->texts, text);
    return text;
}

static void set_names(struct symbolizer *symbolizer, struct symbol_frame *frame, const char *symbol)
{
    size_t length = strnlen(symbol, MAX_NAME_LENGTH);
    const char *version = length ? memchr(symbol + 1, '@', length - 1) : NULL;
    if (version)
        length = version - symbol;
    frame->system_name = symbol[length] ? keep(symbolizer, xstrndup(symbol, length)) : symbol;
    char *name = symbolizer->options.keep_mangled ? NULL : demangle(frame->system_name);
    frame->name = name ? keep(symbolizer, name) : frame->system_name;
}

static bool find_stub(struct symbolizer *symbolizer, uint64_t address, struct span *span)
{
    struct plt_target target;
    if (!plt_find(&symbolizer->plt, address, span, &target))
        return false;
    for (size_t i = 0; i < TABLE_COUNT && target.resolver && !target.name; i++)
        target.name = symbol_table_find_indirect(&symbolizer->tables[i], target.resolver);
    if (target.name && *target.name) {
        struct symbol_frame frame = {.file = ""};
        set_names(symbolizer, &frame, target.name);
        frame.name = keep(symbolizer, xasprintf("%s@plt", frame.name));
        frame.system_name = keep(symbolizer, xasprintf("%s@plt", frame.system_name));
        vec_push(&symbolizer->frames, frame);
    }
    return true;
}

static const char *shortened(struct symbolizer *symbolizer, const char *text)
{
    return text[strnlen(text, MAX_NAME_LENGTH)] ? keep(symbolizer, xstrndup(text, MAX_NAME_LENGTH))
                                                : text;
}

static bool find_go_function(struct symbolizer *symbolizer, uint64_t address, struct span *span)
{
    struct go_function function;
    if (!symbolizer->go)
        return false;
    bool found = go_table_find(symbolizer->go, address, &function);
    span_narrow(span, address, function.start, function.end - function.start);
    if (!found)
        return false;
    struct go_frame frames[MAX_INLINE_DEPTH];
    size_t count = 1;
    frames[0] = (struct go_frame){.name = function.name, .file = ""};
    if (symbolizer->options.level == SYMBOLS_FULL) {
        span_narrow(span, address, address, 1);
        count = go_table_frames(symbolizer->go, &function, address, frames, ARRAY_SIZE(frames));
    }
    for (const struct go_frame *frame = frames; frame < frames + count; frame++) {
        const char *name = shortened(symbolizer, frame->name);
        vec_push(&symbolizer->frames,
                 (struct symbol_frame){name, name, shortened(symbolizer, frame->file), frame->line,
                                       .start_line = frame->start_line});
    }
    return true;
}

static void find_lines(struct symbolizer *symbolizer, uint64_t address, struct span *span)
{
    if (!symbolizer->has_tried_dwarf) {
        bool is_separate = symbolizer->separate && !debug_contents_of(symbolizer->file).has_dwarf;
        symbolizer->dwarf = dwarf_file_open(is_separate ? symbolizer->separate : symbolizer->file,
                                            &symbolizer->options.debug);
        symbolizer->has_tried_dwarf = true;
    }
    if (symbolizer->dwarf)
        dwarf_file_lookup(symbolizer->dwarf, address, span, &symbolizer->frames,
                          &symbolizer->texts);
}

// The function that holds the address; its start is 0 if that is not known.
static struct code_piece find_piece(struct symbolizer *symbolizer, uint64_t address,
                                    struct span *span)
{
    if (symbolizer->options.ignores_code)
        return (struct code_piece){0};
    if (!symbolizer->bounds)
        symbolizer->bounds = function_bounds_open(symbolizer->file);
    struct code_piece piece;
    bool is_found = function_bounds_find(symbolizer->bounds, address, &piece);
    span_narrow(span, address, piece.start, piece.end - piece.start);
    return is_found ? piece : (struct code_piece){0};
}

// Assembly often leaves out the sizes of its functions. Such a symbol names the code that flows
// from it, up to the next symbol or function.
static const char *find_unsized_by_code(struct symbolizer *symbolizer, uint64_t address,
                                        struct span *span)
{
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        uint64_t symbol = symbol_table_find_unsized(&symbolizer->tables[i], address);
        if (!symbol)
            continue;
        struct code_piece piece = find_piece(symbolizer, address, span);
        if (!piece.start || piece.start > symbol)
            continue;
        uint64_t end = function_bounds_follow(symbolizer->bounds, symbol, piece);
        span_cut(span, address, end);
        if (address < end)
            return symbol_table_find(&symbolizer->tables[i], symbol, NULL);
    }
    return NULL;
}

// A debug file has no code to follow. There the function reaches as far as the lines of its source
// file do.
static const char *find_unsized_by_lines(struct symbolizer *symbolizer, uint64_t address,
                                         const char *file)
{
    struct symbol_table *table = &symbolizer->tables[TABLE_STATIC];
    uint64_t start = symbol_table_find_unsized(table, address);
    AUTO_FREE frame_list frames = {0};
    struct span span = SPAN_ALL;
    if (start)
        dwarf_file_lookup(symbolizer->dwarf, start, &span, &frames, &symbolizer->texts);
    return frames.count == 1 && text_equal(frames.items[0].file, file)
               ? symbol_table_find(table, start, NULL)
               : NULL;
}

static void find_function(struct symbolizer *symbolizer, uint64_t address, struct span *span)
{
    frame_list *frames = &symbolizer->frames;
    const char *symbol = NULL;
    for (size_t i = 0; i < TABLE_COUNT && !symbol; i++)
        symbol = symbol_table_find(&symbolizer->tables[i], address, span);
    if (symbolizer->options.level == SYMBOLS_FULL)
        find_lines(symbolizer, address, span);
    if (!frames->count)
        vec_push(frames, (struct symbol_frame){.file = ""});
    // The symbol names the physical function, so that it is the same at every level.
    struct symbol_frame *physical = &frames->items[frames->count - 1];
    if (!symbol && !physical->system_name)
        symbol = find_unsized_by_code(symbolizer, address, span);
    if (!symbol && !physical->system_name && *physical->file)
        symbol = find_unsized_by_lines(symbolizer, address, physical->file);
    if (symbol)
        physical->system_name = symbol;
    if (text_is_empty(physical->system_name))
        frames->count = 0;
    size_t named = 0;
    VEC_FOREACH (frame, frames) {
        if (text_is_empty(frame->system_name))
            continue;
        set_names(symbolizer, frame, frame->system_name);
        frames->items[named++] = *frame;
    }
    frames->count = named;
}

struct symbol_answer symbolizer_lookup_address(struct symbolizer *symbolizer, uint64_t address)
{
    string_list_free(&symbolizer->texts);
    symbolizer->frames.count = 0;
    struct span span = SPAN_ALL;
    if (!find_stub(symbolizer, address, &span) && !find_go_function(symbolizer, address, &span))
        find_function(symbolizer, address, &span);
    struct symbol_answer answer = {
        .frames = symbolizer->frames.items, .count = symbolizer->frames.count, .offsets = span};
    if (!answer.count && symbolizer->options.finds_starts)
        answer.start = find_piece(symbolizer, address, &answer.offsets).start;
    if (symbolizer->bounds) {
        struct code_piece analyzed = function_bounds_take_analyzed(symbolizer->bounds);
        answer.analyzed = (struct span){analyzed.start, analyzed.end};
    }
    return answer;
}

struct symbol_answer symbolizer_lookup(struct symbolizer *symbolizer, uint64_t offset)
{
    struct span offsets = SPAN_ALL;
    VEC_FOREACH (segment, &symbolizer->file->segments) {
        if (segment->p_type == PT_LOAD)
            span_narrow(&offsets, offset, segment->p_offset, segment->p_filesz);
    }
    uint64_t address;
    if (!elf_file_address_of(symbolizer->file, offset, &address) || address == UINT64_MAX)
        return (struct symbol_answer){.offsets = offsets};
    struct symbol_answer answer = symbolizer_lookup_address(symbolizer, address);
    bool starts_in_segment = answer.start && address - answer.start <= offset - offsets.start;
    answer.start = starts_in_segment ? offset - (address - answer.start) : 0;
    answer.analyzed.start += offset - address;
    answer.analyzed.end += offset - address;
    answer.offsets = (struct span){
        offset - MIN(address - answer.offsets.start, offset - offsets.start),
        offset + MIN(answer.offsets.end - address, offsets.end - offset),
    };
    return answer;
}
