#include "symbol/split_ranges.h"

#include <dwarf.h>

// What follows the length in the header of a table of lists: version, two sizes, and a count.
#define LISTS_HEADER_REST 8

static struct reader value_of(const struct split_tables *tables, const Dwarf_Attribute *attribute)
{
    return reader_at(&tables->entries, attribute->valp - tables->entries.data);
}

// Fails `source` if there is no such address.
static uint64_t address_at(const struct split_tables *tables, uint64_t index, struct reader *source)
{
    struct reader slot =
        reader_at(&tables->addresses, MIN(index, UINT32_MAX) * tables->address_size);
    uint64_t address = reader_uint(&slot, tables->address_size);
    source->failed |= slot.failed;
    return address;
}

static uint64_t read_indexed(const struct split_tables *tables, struct reader *source)
{
    return address_at(tables, reader_uleb(source), source);
}

// False if the attribute holds no address.
static bool read_address(const struct split_tables *tables, const Dwarf_Attribute *attribute,
                         uint64_t *address)
{
    struct reader value = value_of(tables, attribute);
    unsigned form = attribute->form;
    if (form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index)
        *address = read_indexed(tables, &value);
    else if (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4)
        *address = address_at(tables, reader_uint(&value, form - DW_FORM_addrx1 + 1), &value);
    else
        return false;
    return !value.failed;
}

static struct span read_single(const struct split_tables *tables, Dwarf_Die *entry)
{
    Dwarf_Attribute low, high;
    Dwarf_Word size;
    struct span range;
    if (!dwarf_attr(entry, DW_AT_low_pc, &low) || !dwarf_attr(entry, DW_AT_high_pc, &high) ||
        !read_address(tables, &low, &range.start))
        return (struct span){0};
    if (!read_address(tables, &high, &range.end))
        range.end = dwarf_formudata(&high, &size) == 0 ? range.start + size : range.start;
    return range;
}

static struct reader find_list(const struct split_tables *tables, const Dwarf_Attribute *attribute)
{
    struct reader value = value_of(tables, attribute);
    uint64_t offset = UINT64_MAX;
    if (attribute->form == DW_FORM_rnglistx) {
        uint64_t index = reader_uleb(&value);
        uint64_t first = (tables->offset_size == 8 ? 12 : 4) + LISTS_HEADER_REST;
        value = reader_at(&tables->lists, first + MIN(index, UINT32_MAX) * tables->offset_size);
        offset = first + reader_uint(&value, tables->offset_size);
    } else if (attribute->form == DW_FORM_sec_offset) {
        offset = reader_uint(&value, tables->offset_size);
    }
    return reader_at(&tables->lists, value.failed ? UINT64_MAX : offset);
}

struct split_ranges split_ranges_of(const struct split_tables *tables, Dwarf_Die *entry)
{
    struct split_ranges ranges = {.tables = tables, .base = tables->base};
    Dwarf_Attribute attribute;
    if (dwarf_attr(entry, DW_AT_ranges, &attribute))
        ranges.list = find_list(tables, &attribute);
    else
        ranges.single = read_single(tables, entry);
    return ranges;
}

// This and the next give an empty range for an item that holds none, and fail the list at its end.
static struct span read_old_item(struct split_ranges *ranges)
{
    size_t size = ranges->tables->address_size;
    uint64_t start = reader_uint(&ranges->list, size), end = reader_uint(&ranges->list, size);
    ranges->list.failed |= !start && !end;
    if (start != (size == 4 ? UINT32_MAX : UINT64_MAX))
        return (struct span){ranges->base + start, ranges->base + end};
    ranges->base = end;
    return (struct span){0};
}

// A split file is not relocated, so it has no item with an address of its own.
static struct span read_item(struct split_ranges *ranges)
{
    struct reader *list = &ranges->list;
    struct span range = {0};
    switch (reader_u8(list)) {
    case DW_RLE_base_addressx:
        ranges->base = read_indexed(ranges->tables, list);
        break;
    case DW_RLE_startx_endx:
        range.start = read_indexed(ranges->tables, list);
        range.end = read_indexed(ranges->tables, list);
        break;
    case DW_RLE_startx_length:
        range.start = read_indexed(ranges->tables, list);
        range.end = range.start + reader_uleb(list);
        break;
    case DW_RLE_offset_pair:
        range.start = ranges->base + reader_uleb(list);
        range.end = ranges->base + reader_uleb(list);
        break;
    default:
        list->failed = true;
    }
    return range;
}

bool split_ranges_next(struct split_ranges *ranges, struct span *range)
{
    *range = ranges->single;
    ranges->single = (struct span){0};
    while (range->start >= range->end && reader_left(&ranges->list))
        *range = ranges->tables->version >= 5 ? read_item(ranges) : read_old_item(ranges);
    return range->start < range->end && !ranges->list.failed;
}
