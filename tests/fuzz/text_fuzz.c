// Any bytes for the small parsers of text. The first byte chooses one.
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "fuzz.h"
#include "output/store_entry.h"
#include "probe/name_match.h"
#include "process/cgroup_path.h"
#include "process/workload.h"
#include "report/when.h"
#include "sample/cpu_events.h"
#include "site/spec.h"
#include "symbol/demangle.h"
#include "symbol/kallsyms.h"

static void parse_kallsyms(char *text)
{
    CLEANUP(kallsyms_table_free) struct kallsyms_table table = {0};
    for (char *next; (next = strsep(&text, "\n"));) {
        struct kallsyms_line line;
        char name[KALLSYMS_NAME_SIZE];
        if (!kallsyms_parse_line(next, &line))
            continue;
        kallsyms_table_add(&table, line.address, line.is_code ? line.name : "");
        kallsyms_table_find(&table, line.address - 1, name);
        kallsyms_table_find(&table, table.highest_address, name);
        REQUIRE(text_equal(name, table.last_name));
    }
}

static void parse_cgroup_path(char *text)
{
    struct cgroup_facts facts = cgroup_path_parse(text);
    REQUIRE(!*facts.container_id || strlen(facts.container_id) == CONTAINER_ID_LENGTH);
    REQUIRE(utf8_is_valid(facts.service_name, strlen(facts.service_name)));
    const char *last = text_basename(text);
    AUTO_FREE char *workload = workload_of_pod(text);
    AUTO_FREE char *of_static = workload_of_static_pod(text, last);
    REQUIRE(text_after(text, workload) && text_after(text, of_static));
    free(workload_of_indexed_pod(text, last));
}

static void parse_quantities(char *text)
{
    uint64_t value, again;
    if (parse_duration(text, &value, NULL) == 0)
        REQUIRE(parse_duration(format_duration(value).text, &again, NULL) == 0 && again == value);
    if (parse_percent(text, &value, NULL) == 0)
        REQUIRE(parse_percent(format_percent(value).text, &again, NULL) == 0 && again == value);
    if (parse_size(text, &value, NULL) == 0)
        REQUIRE(parse_size(format_size(value).text, &again, NULL) == 0 && again == value);
    struct cpu_list cpus;
    cpu_list_parse(text, &cpus, NULL);
    struct build_id id;
    if (build_id_from_hex(text, &id))
        REQUIRE(id.size <= MAX_BUILD_ID_SIZE);
}

static void parse_moment(char *text)
{
    const uint64_t now = 1700000000 * SECOND;
    uint64_t moment;
    parse_when(text, now, 0, &moment, NULL);
    parse_when(text, now, now - HOUR, &moment, NULL);
    when_is_time_of_day(text);
}

static void parse_stored_name(char *text)
{
    struct store_entry entry;
    if (!store_entry_parse(text, &entry))
        return;
    AUTO_FREE char *path = store_entry_path("", &entry);
    REQUIRE(text_equal(text_basename(path), text));
}

static void parse_probe(char *text)
{
    struct probe_spec spec = {0};
    if (probe_spec_parse(text, &spec, NULL) < 0)
        return;
    struct name_match match;
    name_match_init(&match, spec.function);
    name_match_is_close(&match, spec.file ?: "");
    name_match_test(&match, spec.file ?: "");
    AUTO_BUFFER suggestions = {0};
    name_match_suggest(&match, &suggestions);
    name_match_free(&match);
    probe_spec_free(&spec);
}

static void parse_symbol(char *text)
{
    free(demangle(text));
    AUTO_FREE char *repaired = utf8_repair(text, strlen(text));
    REQUIRE(utf8_is_valid(repaired, strlen(repaired)));
    AUTO_FREE char *printable = text_printable(text);
    REQUIRE(utf8_is_valid(printable, strlen(printable)) && !strpbrk(printable, "\x1b\r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const parsers[])(char *text) = {
        parse_kallsyms,    parse_cgroup_path, parse_quantities, parse_moment,
        parse_stored_name, parse_probe,       parse_symbol,
    };
    if (!size)
        return 0;
    AUTO_FREE char *text = fuzz_text(data + 1, size - 1);
    parsers[data[0] % ARRAY_SIZE(parsers)](text);
    return 0;
}
