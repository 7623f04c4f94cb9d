#include "symbol/line_table.h"

#include <dwarf.h>
#include <limits.h>

#include "base/text.h"

#define MAX_FILES ((1 << 20) - 1)
#define MAX_COLUMN ((1 << 12) - 1)

struct header {
    const struct line_sections *sections;
    uint16_t version;
    uint8_t offset_size, instruction_size, line_range, first_special;
    int8_t line_base;
    const uint8_t *operand_counts;
};

struct machine {
    uint64_t address, file, line, column;
    uint64_t start; // of the sequence
    size_t first_row;
    bool is_disordered;
};

void line_table_free(struct line_table *table)
{
    vec_free(&table->directories);
    vec_free(&table->files);
    vec_free(&table->rows);
    vec_free(&table->sequence_starts);
    ranges_free(&table->sequences);
}

static uint64_t read_form(struct reader *input, const struct header *header, uint64_t form,
                          const char **text)
{
    struct reader strings;
    switch (form) {
    case DW_FORM_string:
        *text = reader_string(input);
        return 0;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
        strings = form == DW_FORM_strp ? header->sections->strings : header->sections->line_strings;
        reader_seek(&strings, reader_uint(input, header->offset_size));
        *text = reader_string(&strings);
        return 0;
    case DW_FORM_udata:
        return reader_uleb(input);
    case DW_FORM_data1:
        return reader_u8(input);
    case DW_FORM_data2:
        return reader_u16(input);
    case DW_FORM_data4:
        return reader_u32(input);
    case DW_FORM_data8:
        return reader_u64(input);
    case DW_FORM_data16:
    case DW_FORM_block:
        reader_bytes(input, form == DW_FORM_data16 ? 16 : reader_uleb(input));
        return 0;
    default:
        input->failed = true;
        return 0;
    }
}

static void read_entries(struct line_table *table, struct reader *input,
                         const struct header *header, bool are_files)
{
    uint8_t field_count = reader_u8(input);
    struct reader format = *input;
    for (int i = 0; i < 2 * field_count; i++)
        reader_uleb(input);
    uint64_t count = reader_uleb(input);
    input->failed |= count > MIN(reader_left(input), MAX_FILES);
    while (count-- && !input->failed) {
        struct line_file entry = {.name = ""};
        struct reader fields = format;
        for (int i = 0; i < field_count; i++) {
            const char *text = "";
            uint64_t content = reader_uleb(&fields);
            uint64_t number = read_form(input, header, reader_uleb(&fields), &text);
            if (content == DW_LNCT_path)
                entry.name = text;
            else if (content == DW_LNCT_directory_index)
                entry.directory = number;
        }
        if (are_files)
            vec_push(&table->files, entry);
        else
            vec_push(&table->directories, entry.name);
    }
}

// Before version 5, directory 0 and file 0 are implied.
static void read_old_entries(struct line_table *table, struct reader *input, const char *directory)
{
    const char *name;
    vec_push(&table->directories, directory);
    while (*(name = reader_string(input)) && table->directories.count < MAX_FILES)
        vec_push(&table->directories, name);
    vec_push(&table->files, (struct line_file){.name = ""});
    while (*(name = reader_string(input)) && table->files.count < MAX_FILES) {
        vec_push(&table->files, (struct line_file){name, reader_uleb(input)});
        reader_uleb(input); // time
        reader_uleb(input); // size
    }
}

// Returns the program.
static struct reader read_header(struct line_table *table, struct header *header, uint64_t offset,
                                 const char *directory)
{
    struct reader section = reader_at(&header->sections->lines, offset);
    uint64_t size = reader_u32(&section);
    header->offset_size = size == UINT32_MAX ? 8 : 4;
    struct reader unit = reader_slice(&section, size == UINT32_MAX ? reader_u64(&section) : size);
    header->version = reader_u16(&unit);
    if (header->version >= 5)
        reader_u16(&unit); // sizes of an address and a segment
    struct reader input = reader_slice(&unit, reader_uint(&unit, header->offset_size));
    header->instruction_size = reader_u8(&input);
    reader_bytes(&input, header->version >= 4 ? 2 : 1); // operations per instruction, is_stmt
    header->line_base = (int8_t)reader_u8(&input);
    header->line_range = reader_u8(&input);
    header->first_special = reader_u8(&input);
    header->operand_counts = reader_bytes(&input, header->first_special - 1);
    input.failed |= header->version < 2 || header->version > 5 || !header->line_range;
    if (header->version >= 5) {
        read_entries(table, &input, header, false);
        read_entries(table, &input, header, true);
    } else {
        read_old_entries(table, &input, directory);
    }
    unit.failed |= input.failed;
    return unit;
}

static void add_row(struct line_table *table, struct machine *machine)
{
    if (table->rows.count == machine->first_row)
        machine->start = machine->address;
    struct line_row row = {machine->address - machine->start, machine->line,
                           MIN(machine->file, MAX_FILES),
                           machine->column > MAX_COLUMN ? 0 : machine->column};
    if (table->rows.count > machine->first_row) {
        uint32_t previous = table->rows.items[table->rows.count - 1].offset;
        machine->is_disordered |= row.offset < previous;
        // Of the rows for one address, the last describes the instruction.
        table->rows.count -= row.offset == previous;
    }
    vec_push(&table->rows, row);
}

static void end_sequence(struct line_table *table, const struct header *header,
                         struct machine *machine)
{
    if (table->rows.count > machine->first_row && !machine->is_disordered &&
        machine->start >= header->sections->first_code) {
        ranges_add(&table->sequences, machine->start, machine->address - machine->start,
                   table->sequence_starts.count - 1);
        vec_push(&table->sequence_starts, table->rows.count);
    } else {
        table->rows.count = machine->first_row;
    }
    *machine = (struct machine){.file = 1, .line = 1, .first_row = table->rows.count};
}

static void run_standard(struct line_table *table, const struct header *header,
                         struct machine *machine, struct reader *program, uint8_t opcode)
{
    switch (opcode) {
    case DW_LNS_copy:
        add_row(table, machine);
        break;
    case DW_LNS_advance_pc:
        machine->address += reader_uleb(program) * header->instruction_size;
        break;
    case DW_LNS_advance_line:
        machine->line += reader_sleb(program);
        break;
    case DW_LNS_set_file:
        machine->file = reader_uleb(program);
        break;
    case DW_LNS_set_column:
        machine->column = reader_uleb(program);
        break;
    case DW_LNS_const_add_pc:
        machine->address +=
            (UINT8_MAX - header->first_special) / header->line_range * header->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        machine->address += reader_u16(program);
        break;
    default:
        for (int i = 0; i < header->operand_counts[opcode - 1]; i++)
            reader_uleb(program);
    }
}

void line_table_read(struct line_table *table, const struct line_sections *sections,
                     uint64_t offset, const char *directory)
{
    struct header header = {.sections = sections};
    struct reader program = read_header(table, &header, offset, directory);
    struct machine machine = {.file = 1, .line = 1};
    vec_push(&table->sequence_starts, 0);
    while (reader_left(&program)) {
        uint8_t opcode = reader_u8(&program);
        if (opcode >= header.first_special) {
            opcode -= header.first_special;
            machine.address += opcode / header.line_range * header.instruction_size;
            machine.line += header.line_base + opcode % header.line_range;
            add_row(table, &machine);
        } else if (opcode) {
            run_standard(table, &header, &machine, &program, opcode);
        } else {
            struct reader extended = reader_slice(&program, reader_uleb(&program));
            opcode = reader_u8(&extended);
            if (opcode == DW_LNE_end_sequence)
                end_sequence(table, &header, &machine);
            else if (opcode == DW_LNE_set_address)
                machine.address = reader_uint(&extended, reader_left(&extended));
        }
    }
    ranges_sort(&table->sequences);
    vec_shrink(&table->rows);
    vec_shrink(&table->files);
}

bool line_table_find(const struct line_table *table, uint64_t address,
                     struct source_position *position)
{
    struct range_search search = ranges_search(&table->sequences, address, NULL);
    const struct range *sequence = ranges_next(&search);
    if (!sequence)
        return false;
    // Where the linker folded equal functions into one, the first is the one that it kept.
    for (const struct range *other; (other = ranges_next(&search));)
        sequence = other->start == sequence->start ? other : sequence;
    const uint32_t *starts = &table->sequence_starts.items[sequence->value];
    // The first row is at the sequence's start.
    const struct line_row *row = &table->rows.items[starts[0]];
    row +=
        COUNT_LEADING(i, starts[1] - starts[0] - 1, row[i + 1].offset <= address - sequence->start);
    *position = (struct source_position){row->file, row->line, row->column};
    return true;
}

static void join(struct buffer *path, const char *part)
{
    if (*part == '/')
        buffer_truncate(path, 0);
    else if (path->size && *part && path->data[path->size - 1] != '/')
        buffer_puts(path, "/");
    buffer_append(path, part, strnlen(part, PATH_MAX - MIN(path->size, PATH_MAX)));
}

char *line_table_path(const struct line_table *table, uint64_t file)
{
    if (file >= table->files.count || text_is_empty(table->files.items[file].name))
        return NULL;
    const struct line_file *entry = &table->files.items[file];
    struct buffer path = {0};
    if (table->directories.count)
        join(&path, table->directories.items[0]);
    if (entry->directory && entry->directory < table->directories.count)
        join(&path, table->directories.items[entry->directory]);
    join(&path, entry->name);
    return buffer_take(&path);
}
