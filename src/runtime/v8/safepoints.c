#include "runtime/v8/safepoints.h"

struct table_head {
    uint32_t count;
    bool has_entries;
    size_t size, offset_size, entry_size, row_size;
};

static struct table_head read_head(struct reader table, struct v8_safepoint_format format)
{
    if (format.has_slot_count)
        reader_u32(&table);
    struct table_head head = {.count = reader_u32(&table)};
    uint32_t widths = reader_u32(&table);
    head.size = format.is_maglev ? V8_SAFEPOINTS_HEAD : table.position;
    head.has_entries = widths & 1;
    head.offset_size = widths >> 4 & 7;
    head.entry_size = widths >> 7 & 7;
    head.row_size = head.offset_size + format.is_maglev + (widths >> 1 & 7);
    if (head.has_entries)
        head.row_size += head.entry_size + head.offset_size;
    return head;
}

uint64_t v8_safepoints_size(struct reader head, struct v8_safepoint_format format)
{
    struct table_head read = read_head(head, format);
    return read.size + read.count * read.row_size;
}

void v8_calls_decode(v8_calls *calls, struct reader table, struct v8_safepoint_format format)
{
    struct table_head head = read_head(table, format);
    if (!head.has_entries || !head.offset_size)
        return;
    reader_seek(&table, head.size);
    for (uint32_t last = 0; reader_left(&table) >= head.row_size;) {
        struct reader row = reader_slice(&table, head.row_size);
        uint32_t offset = reader_uint(&row, head.offset_size);
        // These two are stored plus one, and 0 stands for none.
        uint32_t entry = reader_uint(&row, head.entry_size);
        uint32_t exit = reader_uint(&row, head.offset_size);
        if (entry && offset > last) {
            vec_push(calls, (struct v8_call){offset, entry - 1, exit - 1});
            last = offset;
        }
    }
    vec_shrink(calls);
}
