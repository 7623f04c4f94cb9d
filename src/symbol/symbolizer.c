#include "symbol/symbolizer.h"

#include "symbol/demangle.h"
#include "symbol/plt.h"
#include "symbol/symbol_table.h"

// In the order that they are asked.
enum {
    TABLE_STATIC,
    TABLE_DYNAMIC,
    TABLE_COUNT
};

struct symbolizer {
    struct symbolizer_options options;
    struct elf_file *file;
    struct elf_file *separate;
    struct symbol_table tables[TABLE_COUNT];
    struct plt plt;

    // Of the last answer.
    frame_list frames;
    string_list texts;
};

struct symbolizer *symbolizer_open(struct elf_file *file, const struct symbolizer_options *options)
{
    struct symbolizer *symbolizer = NEW(struct symbolizer);
    symbolizer->options = *options;
    symbolizer->file = file;
    plt_init(&symbolizer->plt, file);
    symbolizer->tables[TABLE_DYNAMIC].symbols = elf_symbols_of_type(file, SHT_DYNSYM);
    struct elf_symbols *symbols = &symbolizer->tables[TABLE_STATIC].symbols;
    *symbols = elf_symbols_of_type(file, SHT_SYMTAB);
    if (!symbols->count && (symbolizer->separate = debug_file_open(file, &options->debug)))
        *symbols = elf_symbols_of_type(symbolizer->separate, SHT_SYMTAB);
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        symbol_table_free(&symbolizer->tables[i]);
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

static void find_function(struct symbolizer *symbolizer, uint64_t address, struct span *span)
{
    const char *symbol = NULL;
    for (size_t i = 0; i < TABLE_COUNT && !symbol; i++)
        symbol = symbol_table_find(&symbolizer->tables[i], address, span);
    if (symbol) {
        struct symbol_frame frame = {.file = ""};
        set_names(symbolizer, &frame, symbol);
        vec_push(&symbolizer->frames, frame);
    }
}

struct symbol_answer symbolizer_lookup_address(struct symbolizer *symbolizer, uint64_t address)
{
    string_list_free(&symbolizer->texts);
    symbolizer->frames.count = 0;
    struct span span = SPAN_ALL;
    if (!find_stub(symbolizer, address, &span))
        find_function(symbolizer, address, &span);
    return (struct symbol_answer){symbolizer->frames.items, symbolizer->frames.count, span};
}

struct symbol_answer symbolizer_lookup(struct symbolizer *symbolizer, uint64_t offset)
{
    struct span offsets = SPAN_ALL;
    VEC_FOREACH (segment, &symbolizer->file->segments) {
        if (segment->p_type == PT_LOAD)
            span_narrow(&offsets, offset, segment->p_offset, segment->p_filesz);
    }
    uint64_t address;
    if (!elf_file_address_of(symbolizer->file, offset, &address))
        return (struct symbol_answer){.offsets = offsets};
    struct symbol_answer answer = symbolizer_lookup_address(symbolizer, address);
    answer.offsets = (struct span){
        offset - MIN(address - answer.offsets.start, offset - offsets.start),
        offset + MIN(answer.offsets.end - address, offsets.end - offset),
    };
    return answer;
}
