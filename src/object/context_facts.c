#include "object/context_facts.h"

#include "base/text.h"
#include "object/go_module.h"
#include "object/go_table.h"
#include "object/symbols.h"

// The linker keeps it only in a program that sets labels. Other Go programs then cost nothing.
#define GO_LABEL_SETTER "runtime_setProfLabel"

// Every file on the host is searched, so only the names of thread-local symbols are read.
static bool find_variable_in(const struct elf_file *file, uint32_t type, uint64_t *offset)
{
    struct elf_symbols symbols = elf_symbols_of_type(file, type);
    for (size_t i = 0; i < MIN(symbols.count, MAX_SEARCHED_SYMBOLS); i++) {
        GElf_Sym symbol = elf_symbols_get(&symbols, i);
        if (GELF_ST_TYPE(symbol.st_info) == STT_TLS && symbol.st_shndx != SHN_UNDEF &&
            text_equal(elf_symbols_name(&symbols, &symbol), THREAD_CONTEXT_SYMBOL)) {
            *offset = symbol.st_value;
            return true;
        }
    }
    return false;
}

static uint32_t go_minor_with_labels(const struct elf_file *file)
{
    uint32_t minor = go_version_of(file);
    struct go_module module;
    if (!minor || !go_module_find(file, &module) || module.units < module.names)
        return 0;
    struct reader table = reader_at(&module.table, module.names);
    size_t size = module.units - module.names;
    const void *names = reader_bytes(&table, size);
    return names && memmem(names, size, GO_LABEL_SETTER, strlen(GO_LABEL_SETTER)) ? minor : 0;
}

struct context_facts context_facts_of(const struct elf_file *file)
{
    struct context_facts facts = {0};
    if (file->header.e_ident[EI_CLASS] != ELFCLASS64)
        return facts;
    bool has_thread_locals = false;
    VEC_FOREACH (segment, &file->segments) {
        has_thread_locals |= segment->p_type == PT_TLS;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && !facts.code.size)
            facts.code =
                (struct code_segment){segment->p_offset, segment->p_filesz, segment->p_vaddr};
    }
    uint64_t offset;
    if (has_thread_locals && (find_variable_in(file, SHT_DYNSYM, &offset) ||
                              find_variable_in(file, SHT_SYMTAB, &offset))) {
        facts.variable = tls_place_of_shared(file, offset);
        facts.is_musl = is_linked_with_musl(file);
    }
    facts.go_minor = go_minor_with_labels(file);
    return facts;
}
