#include "symbol/kallsyms.h"

#include "base/reader.h"
#include "base/text.h"

// An entry holds its distance from the one before (ULEB), how many characters of that one's name
// it shares (a byte), and the rest of its name. A block starts afresh, so that it can be searched.
#define BLOCK_ENTRIES 32

// strtoull() would take as long as all the rest that is done with a line.
static char *parse_address(char *text, uint64_t *address)
{
    uint64_t value = 0;
    for (; (*text >= '0' && *text <= '9') || (*text >= 'a' && *text <= 'f'); text++)
        value = value << 4 | ((*text & 0xf) + 9 * (*text >> 6));
    *address = value;
    return text;
}

bool kallsyms_parse_line(char *text, struct kallsyms_line *line)
{
    *line = (struct kallsyms_line){0};
    char *end = parse_address(text, &line->address);
    if (end == text || end[0] != ' ' || !end[1] || end[2] != ' ')
        return false;
    line->is_code = strchr("tTwW", end[1]);
    line->name = end + 3;
    end += 3 + strcspn(line->name, "\t\n");
    if (end[0] == '\t' && end[1] == '[') {
        line->owner = end + 2;
        end[2 + strcspn(line->owner, "]\n")] = '\0';
    }
    *end = '\0';
    return *line->name;
}

void kallsyms_table_free(struct kallsyms_table *table)
{
    vec_free(&table->blocks);
    buffer_free(&table->entries);
    *table = (struct kallsyms_table){0};
}

// The padding before a function has a symbol of its own, and holds that function's entry checks.
static const char *without_padding_prefix(const char *name)
{
    if (name[0] != '_')
        return name;
    return text_after(name, "__pfx_") ?: text_after(name, "__cfi_") ?: name;
}

void kallsyms_table_add(struct kallsyms_table *table, uint64_t address, const char *name)
{
    name = without_padding_prefix(name);
    if (table->count && address <= table->highest_address)
        return;
    table->highest_address = address;
    if (table->count && text_equal(name, table->last_name))
        return;
    if (table->count++ % BLOCK_ENTRIES == 0) {
        vec_push(&table->blocks, (struct kallsyms_block){address, table->entries.size});
        table->last_address = address;
        table->last_name[0] = '\0';
    }

    uint8_t head[12], shared = 0;
    size_t head_size = 0;
    uint64_t distance = address - table->last_address;
    for (; distance >= 0x80; distance >>= 7)
        head[head_size++] = distance | 0x80;
    head[head_size++] = distance;
    while (shared < UINT8_MAX && name[shared] && name[shared] == table->last_name[shared])
        shared++;
    head[head_size++] = shared;

    table->last_address = address;
    text_copy(table->last_name + shared, sizeof(table->last_name) - shared, name + shared);
    buffer_append(&table->entries, head, head_size);
    buffer_append(&table->entries, table->last_name + shared,
                  strlen(table->last_name + shared) + 1);
}

bool kallsyms_table_find(const struct kallsyms_table *table, uint64_t address,
                         char name[KALLSYMS_NAME_SIZE])
{
    const struct kallsyms_block *blocks = table->blocks.items;
    size_t before = COUNT_LEADING(i, table->blocks.count, blocks[i].address <= address);
    name[0] = '\0';
    if (before == 0)
        return false;

    size_t end = before < table->blocks.count ? blocks[before].position : table->entries.size;
    struct reader entries = reader_of(table->entries.data, end);
    reader_seek(&entries, blocks[before - 1].position);
    uint64_t start = blocks[before - 1].address;
    while (reader_left(&entries) && (start += reader_uleb(&entries)) <= address) {
        uint8_t shared = reader_u8(&entries);
        text_copy(name + shared, KALLSYMS_NAME_SIZE - shared, reader_string(&entries));
    }
    return name[0];
}
