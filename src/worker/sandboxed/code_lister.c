#include "worker/sandboxed/code_lister.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "object/code_listing.h"
#include "object/symbols.h"
#include "rules/cfi.h"
#include "symbol/demangle.h"

struct lister {
    struct buffer *out;
    struct listed_part part;
};

static bool add_function(struct lister *lister, uint64_t start, uint64_t size, const char *name)
{
    if (lister->out->size > MAX_LISTING_SIZE)
        return false;
    buffer_append(lister->out, &(struct listed_function){start, size},
                  sizeof(struct listed_function));
    buffer_append(lister->out, name, strnlen(name, MAX_NAME_LENGTH));
    buffer_append(lister->out, "", 1);
    lister->part.function_count++;
    return true;
}

// LuaJIT registers an entry without any rule, only to have its handler called.
static bool has_rule(const struct cfi_function *function)
{
    struct cfi_rows rows;
    struct rule_draft draft;
    cfi_rows_begin(&rows, function);
    cfi_rows_find(&rows, function->start, &draft);
    return draft.rule.kind == RULE_STEPS;
}

static void list_eh_frame(struct lister *lister, struct reader bytes)
{
    struct cfi *cfi =
        cfi_open_bare_eh_frame(bytes, lister->part.eh_frame_address, arch_of_task(false));
    struct cfi_function function;
    for (uint64_t address = 0; cfi && address < UINT64_MAX;
         address = MAX(function.end, address + 1)) {
        if (cfi_find_function(cfi, address, &function) && has_rule(&function) &&
            !add_function(lister, function.start, function.end - function.start, ""))
            break;
    }
    cfi_free(cfi);
}

static bool is_relocated(const struct elf_file *file, size_t index)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA && header.sh_info == index)
            return true;
    }
    return false;
}

// Returns its bytes, unless only the copy that was loaded has the functions' addresses.
static struct reader find_eh_frame(struct lister *lister, const struct elf_file *file,
                                   uint64_t file_address)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_find_section(file, ".eh_frame", &header);
    if (!section || header.sh_size > MAX_CODE_PART_SIZE)
        return (struct reader){0};
    bool is_loaded = is_relocated(file, elf_ndxscn(section));
    lister->part.eh_frame_position = is_loaded ? header.sh_addr : file_address + header.sh_offset;
    lister->part.eh_frame_address = header.sh_addr ?: lister->part.eh_frame_position;
    lister->part.eh_frame_size = lister->part.eh_frame_position ? header.sh_size : 0;
    return is_loaded ? (struct reader){0} : elf_file_section_bytes(file, &header);
}

static void list_symbols(struct lister *lister, const struct elf_file *file, bool are_described)
{
    struct elf_symbols symbols = elf_symbols_of_type(file, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        GElf_Sym symbol = elf_symbols_get(&symbols, i);
        const char *name = elf_symbols_name(&symbols, &symbol);
        GElf_Shdr section;
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_size || !*name ||
            !gelf_getshdr(elf_getscn(file->elf, symbol.st_shndx), &section) || !section.sh_addr)
            continue;
        // In a relocatable file it counts from its section, unless the JIT has filled that in too.
        bool is_relative = file->header.e_type == ET_REL && symbol.st_value < section.sh_size;
        uint64_t start = symbol.st_value + (is_relative ? section.sh_addr : 0);
        AUTO_FREE char *readable = demangle(name);
        if (!add_function(lister, start, symbol.st_size, readable ?: name))
            return;
        if (are_described)
            add_function(lister, start, symbol.st_size, "");
    }
}

static void list_object(struct lister *lister, struct reader bytes, uint64_t address)
{
    AUTO_FREE void *copy = xmemdup(bytes.data, bytes.size);
    struct error error = {0};
    CLEANUP(elf_file_freep) struct elf_file *file = elf_file_from_memory(copy, bytes.size, &error);
    if (!file)
        return;
    struct reader eh_frame = find_eh_frame(lister, file, address);
    list_symbols(lister, file, lister->part.eh_frame_size && !eh_frame.size);
    list_eh_frame(lister, eh_frame);
}

void code_lister_list(struct reader bundle, struct buffer *out)
{
    for (struct code_part part; reader_copy(&bundle, &part, sizeof(part));) {
        struct reader bytes = reader_slice(&bundle, part.size);
        reader_seek(&bundle, roundup(bundle.position, sizeof(uint64_t)));
        struct lister lister = {.out = out};
        size_t head = out->size;
        buffer_extend(out, sizeof(lister.part));
        if (reader_left(&bytes) && part.kind == CODE_PART_OBJECT) {
            list_object(&lister, bytes, part.address);
        } else {
            lister.part = (struct listed_part){.eh_frame_position = part.address,
                                               .eh_frame_address = part.address,
                                               .eh_frame_size = part.size};
            list_eh_frame(&lister, bytes);
        }
        memcpy(out->data + head, &lister.part, sizeof(lister.part));
    }
}

void code_lister_list_file(int fd, struct buffer *out)
{
    struct stat status;
    void *bytes = fd_status(fd, &status) == 0
                      ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                      : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return;
    code_lister_list(reader_of(bytes, status.st_size), out);
    munmap(bytes, status.st_size);
}
