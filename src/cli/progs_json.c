#include <inttypes.h>
#include <jansson.h>

#include "base/text.h"
#include "cli/progs.h"

static json_t *text_value(const char *text)
{
    AUTO_FREE char *valid = utf8_repair(text, strlen(text));
    return json_string(valid);
}

static json_t *hex_value(const void *bytes, size_t size)
{
    AUTO_FREE char *hex = xcalloc(2 * size + 1, 1);
    text_hex(hex, bytes, size);
    return json_string(hex);
}

// Many JSON readers would round a kernel address as a number.
static json_t *address_value(uint64_t address)
{
    return json_sprintf("0x%" PRIx64, address);
}

static json_t *function_value(const struct bpf_info *program, uint32_t index)
{
    const struct bpf_func_info *record = &program->func_info[index];
    AUTO_FREE char *symbol = bpf_info_symbol(program, index);
    return json_pack("{sI sI so so}", "insn_off", (json_int_t)record->insn_off, "type_id",
                     (json_int_t)record->type_id, "name",
                     text_value(bpf_info_function_name(program, index)), "symbol",
                     text_value(symbol));
}

static json_t *line_value(const struct bpf_info *program, const struct bpf_line_info *record)
{
    json_t *object = json_object();
#define SET(key, value) json_object_set_new(object, key, value)
    SET("insn_off", json_integer(record->insn_off));
    SET("file_name_off", json_integer(record->file_name_off));
    SET("line_off", json_integer(record->line_off));
    SET("line_col", json_integer(record->line_col));
    SET("file", text_value(bpf_info_string(program, record->file_name_off)));
    SET("line", json_integer(BPF_LINE_INFO_LINE_NUM(record->line_col)));
    SET("column", json_integer(BPF_LINE_INFO_LINE_COL(record->line_col)));
    SET("source", text_value(bpf_info_string(program, record->line_off)));
    return object;
}

#define SET_NUMBER(field) SET(#field, json_integer(program->fields.field))
// An array that the kernel withholds is null. `item` is an expression of the index `i`.
#define SET_ARRAY(array, count, item)                                                              \
    do {                                                                                           \
        json_t *items = program->array || !program->fields.count ? json_array() : json_null();     \
        for (uint32_t i = 0; program->array && i < program->fields.count; i++)                     \
            json_array_append_new(items, item);                                                    \
        SET_NUMBER(count);                                                                         \
        SET(#array, items);                                                                        \
    } while (0)

static json_t *program_value(const struct bpf_info *program, uint64_t duration)
{
    json_t *object = json_object();
    SET_NUMBER(id);
    SET("name", text_value(bpf_info_name(program)));
    SET("type", json_string(progs_type_name(program).text));
    SET("tag", hex_value(program->fields.tag, BPF_TAG_SIZE));
    SET_NUMBER(load_time);
    SET_NUMBER(created_by_uid);
    SET("gpl_compatible", json_boolean(program->fields.gpl_compatible));
    SET_NUMBER(ifindex);
    SET_NUMBER(netns_dev);
    SET_NUMBER(netns_ino);
    SET_NUMBER(btf_id);
    SET_NUMBER(attach_btf_obj_id);
    SET_NUMBER(attach_btf_id);
    SET_NUMBER(jited_prog_len);
    SET_NUMBER(xlated_prog_len);
    SET_NUMBER(verified_insns);
    SET_NUMBER(run_time_ns);
    SET_NUMBER(run_cnt);
    SET_NUMBER(recursion_misses);
    if (duration)
        SET("duration_ns", json_integer(duration));
    SET_ARRAY(map_ids, nr_map_ids, json_integer(program->map_ids[i]));
    SET_ARRAY(jited_ksyms, nr_jited_ksyms, address_value(program->jited_ksyms[i]));
    SET_ARRAY(jited_func_lens, nr_jited_func_lens, json_integer(program->jited_func_lens[i]));
    SET_ARRAY(prog_tags, nr_prog_tags, hex_value(program->prog_tags[i], BPF_TAG_SIZE));
    SET_NUMBER(func_info_rec_size);
    SET_ARRAY(func_info, nr_func_info, function_value(program, i));
    SET_NUMBER(line_info_rec_size);
    SET_ARRAY(line_info, nr_line_info, line_value(program, &program->line_info[i]));
    SET_NUMBER(jited_line_info_rec_size);
    SET_ARRAY(jited_line_info, nr_jited_line_info, address_value(program->jited_line_info[i]));
    if (program->xlated_prog_insns)
        SET("xlated_prog_insns",
            hex_value(program->xlated_prog_insns, program->fields.xlated_prog_len));
    if (program->jited_prog_insns)
        SET("jited_prog_insns",
            hex_value(program->jited_prog_insns, program->fields.jited_prog_len));
    return object;
}

void progs_print_json(const struct progs_listing *listing)
{
    putchar('[');
    VEC_FOREACH (program, &listing->programs) {
        json_t *object = program_value(program, listing->duration);
        fputs(program == listing->programs.items ? "\n" : ",\n", stdout);
        json_dumpf(object, stdout, JSON_ENSURE_ASCII);
        json_decref(object);
    }
    puts("\n]");
}
