#include <bpf/libbpf.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/progs.h"

#define JITED_BYTES_PER_LINE 16

PRINTF_LIKE(1, 2) static struct short_text short_printf(const char *format, ...)
{
    struct short_text out;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out.text, sizeof(out.text), format, arguments);
    va_end(arguments);
    return out;
}

// Whoever loads a program chooses its file names and source text.
PRINTF_LIKE(1, 2) static void print_line(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    AUTO_FREE char *printable = text_printable(text);
    puts(printable);
}

struct short_text progs_type_name(const struct bpf_info *program)
{
    const char *name = libbpf_bpf_prog_type_str(program->fields.type);
    return name ? short_printf("%s", name) : short_printf("%u", program->fields.type);
}

static struct short_text tag_text(const uint8_t *tag)
{
    struct short_text out;
    text_hex(out.text, tag, BPF_TAG_SIZE);
    return out;
}

static struct short_text owner_name(const struct bpf_info *program)
{
    const struct passwd *user = getpwuid(program->fields.created_by_uid);
    return user ? short_printf("%s", user->pw_name)
                : short_printf("%u", program->fields.created_by_uid);
}

static struct short_text load_date(const struct bpf_info *program)
{
    time_t when =
        (clock_realtime() - clock_read(CLOCK_BOOTTIME) + program->fields.load_time) / SECOND;
    struct short_text out;
    struct tm parts;
    strftime(out.text, sizeof(out.text), "%F %T", localtime_r(&when, &parts));
    return out;
}

static char *map_list(const struct bpf_info *program)
{
    AUTO_BUFFER text = {0};
    for (uint32_t i = 0; program->map_ids && i < program->fields.nr_map_ids; i++)
        buffer_printf(&text, "%s%u", i ? "," : "", program->map_ids[i]);
    return text.size ? buffer_take(&text) : xstrdup("-");
}

static struct short_text time_per_run(const struct bpf_prog_info *fields)
{
    return fields->run_cnt ? format_rough_duration(fields->run_time_ns / fields->run_cnt)
                           : short_printf("-");
}

void progs_print_table(const struct progs_listing *listing)
{
    int name_width = strlen("NAME"), type_width = strlen("TYPE");
    VEC_FOREACH (program, &listing->programs) {
        name_width = MAX(name_width, (int)strlen(bpf_info_name(program)));
        type_width = MAX(type_width, (int)strlen(progs_type_name(program).text));
    }
    printf("%6s  %-*s  %-*s  ", "ID", type_width, "TYPE", name_width, "NAME");
    if (listing->duration)
        printf("%7s  %9s  %11s  %8s  %7s\n", "CPU", "TIME", "RUNS", "PER RUN", "MISSED");
    else
        printf("%-16s  %-19s  %-8s  %6s  %6s  MAPS\n", "TAG", "LOADED", "OWNER", "XLATED", "JITED");

    VEC_FOREACH (program, &listing->programs) {
        const struct bpf_prog_info *fields = &program->fields;
        AUTO_FREE char *maps = map_list(program);
        // The kernel allows only letters, digits, '_' and '.' in these names.
        printf("%6u  %-*s  %-*s  ", fields->id, type_width, progs_type_name(program).text,
               name_width, *bpf_info_name(program) ? bpf_info_name(program) : "-");
        if (listing->duration)
            printf("%6.2f%%  %9s  %11llu  %8s  %7llu\n",
                   100.0 * fields->run_time_ns / listing->duration,
                   format_rough_duration(fields->run_time_ns).text, fields->run_cnt,
                   time_per_run(fields).text, fields->recursion_misses);
        else
            print_line("%s  %s  %-8s  %6u  %6u  %s", tag_text(fields->tag).text,
                       load_date(program).text, owner_name(program).text, fields->xlated_prog_len,
                       fields->jited_prog_len, maps);
    }
    if (!listing->programs.count)
        log_message("no BPF programs are loaded");
}

static void print_fields(const struct bpf_info *program, uint64_t duration)
{
    const struct bpf_prog_info *fields = &program->fields;
    AUTO_FREE char *maps = map_list(program);
    print_line("id                %u", fields->id);
    print_line("name              %s", bpf_info_name(program));
    print_line("type              %s", progs_type_name(program).text);
    print_line("tag               %s", tag_text(fields->tag).text);
    print_line("loaded            %s", load_date(program).text);
    print_line("owner             %s (uid %u)", owner_name(program).text, fields->created_by_uid);
    print_line("licence           %sGPL-compatible", fields->gpl_compatible ? "" : "not ");
    print_line("maps              %s", maps);
    if (fields->ifindex)
        print_line("device            ifindex %u in network namespace %llu (device %u:%u)",
                   fields->ifindex, fields->netns_ino, major(fields->netns_dev),
                   minor(fields->netns_dev));
    else
        print_line("device            -");
    print_line("BTF id            %u", fields->btf_id);
    if (fields->attach_btf_id)
        print_line("attaches to       type %u of BTF %u", fields->attach_btf_id,
                   fields->attach_btf_obj_id);
    print_line("translated size   %u bytes", fields->xlated_prog_len);
    print_line("JITed size        %u bytes", fields->jited_prog_len);
    print_line("verified          %u instructions", fields->verified_insns);
    print_line("run time          %s", format_rough_duration(fields->run_time_ns).text);
    print_line("run count         %llu", fields->run_cnt);
    print_line("time per run      %s", time_per_run(fields).text);
    print_line("recursion misses  %llu", fields->recursion_misses);
    if (duration)
        print_line("CPU               %.2f%% over %s", 100.0 * fields->run_time_ns / duration,
                   format_rough_duration(duration).text);
}

static struct short_text address_text(const uint64_t *addresses, uint32_t index, uint32_t count)
{
    return addresses && index < count ? short_printf("%" PRIx64, addresses[index])
                                      : short_printf("-");
}

static void print_subprograms(const struct bpf_info *program)
{
    const struct bpf_prog_info *fields = &program->fields;
    printf("\nSubprograms\n%6s  %-16s  %6s  %-16s  %7s  SYMBOL\n", "INSN", "ADDRESS", "LENGTH",
           "TAG", "TYPE ID");
    for (uint32_t i = 0; i < MAX(fields->nr_jited_ksyms, fields->nr_func_info); i++) {
        bool has_record = program->func_info && i < fields->nr_func_info;
        bool has_length = program->jited_func_lens && i < fields->nr_jited_func_lens;
        bool has_tag = program->prog_tags && i < fields->nr_prog_tags;
        AUTO_FREE char *symbol = bpf_info_symbol(program, i);
        print_line("%6s  %-16s  %6s  %-16s  %7s  %s",
                   has_record ? short_printf("%u", program->func_info[i].insn_off).text : "-",
                   address_text(program->jited_ksyms, i, fields->nr_jited_ksyms).text,
                   has_length ? short_printf("%u", program->jited_func_lens[i]).text : "-",
                   has_tag ? tag_text(program->prog_tags[i]).text : "-",
                   has_record ? short_printf("%u", program->func_info[i].type_id).text : "-",
                   symbol);
    }
}

static void print_lines(const struct bpf_info *program)
{
    printf("\nLines\n%6s  %-16s  SOURCE\n", "INSN", "ADDRESS");
    for (uint32_t i = 0; i < program->fields.nr_line_info; i++) {
        const struct bpf_line_info *record = &program->line_info[i];
        const char *source = bpf_info_string(program, record->line_off);
        print_line(
            "%6u  %-16s  %s:%u:%u  %s", record->insn_off,
            address_text(program->jited_line_info, i, program->fields.nr_jited_line_info).text,
            bpf_info_string(program, record->file_name_off),
            BPF_LINE_INFO_LINE_NUM(record->line_col), BPF_LINE_INFO_LINE_COL(record->line_col),
            source + strspn(source, " \t"));
    }
}

static void print_instructions(const struct bpf_info *program)
{
    if (program->xlated_prog_insns) {
        const struct bpf_insn *code = (const void *)program->xlated_prog_insns;
        puts("\nTranslated instructions\n  INSN  CODE  DST  SRC  OFFSET    IMMEDIATE");
        for (size_t i = 0; i < program->fields.xlated_prog_len / sizeof(*code); i++)
            printf("%6zu  0x%02x  r%-2u  r%-2u  %6d  %11d\n", i, code[i].code, code[i].dst_reg,
                   code[i].src_reg, code[i].off, code[i].imm);
    }
    if (program->jited_prog_insns) {
        fputs("\nJITed instructions", stdout);
        for (uint32_t i = 0; i < program->fields.jited_prog_len; i++) {
            if (i % JITED_BYTES_PER_LINE == 0)
                printf("\n%6x ", i);
            printf(" %02x", program->jited_prog_insns[i]);
        }
        putchar('\n');
    }
}

void progs_print_details(const struct bpf_info *program, uint64_t duration)
{
    print_fields(program, duration);
    print_subprograms(program);
    if (program->line_info)
        print_lines(program);
    print_instructions(program);
    if (program->fields.nr_jited_ksyms && !program->jited_ksyms)
        log_message("the kernel hides addresses and JITed code (set kernel.kptr_restrict to 1, and "
                    "grant CAP_SYSLOG)");
}
