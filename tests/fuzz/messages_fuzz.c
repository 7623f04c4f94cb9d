// Any bytes as a message from outside: the kernel, a worker or a backend. The first byte says
// whose.
#include "base/text.h"
#include "fuzz.h"
#include "output/upload/verdict.h"
#include "sample/sideband_record.h"
#include "site/sites.h"
#include "worker/client/name_cache.h"
#include "worker/protocol/unwind_protocol.h"

#define SECRET "hunter2"

static void read_sideband_record(struct reader input)
{
    struct perf_event_header header;
    struct change change = {0};
    reader_copy(&input, &header, sizeof(header));
    if (sideband_record_parse(&header, reader_slice(&input, reader_left(&input)), &change))
        REQUIRE(!change.path || strlen(change.path) < input.size);
}

static void read_names(struct reader input)
{
    CLEANUP(name_cache_free) struct name_cache cache = {.budget = MIB};
    CLEANUP(profile_freep) struct profile *profile = profile_new();
    struct named_file *file = name_cache_use(&cache, 1);
    name_cache_add(&cache, file, input);
    REQUIRE(cache.range_count == file->ranges.count);
    CLEANUP(name_copier_free) struct name_copier copier = {.file = file, .profile = profile};
    VEC_FOREACH (range, &file->ranges) {
        REQUIRE(named_file_find(file, range->start + range->size - 1) == range);
        REQUIRE(name_copier_apply(&copier, range->start, &(struct name_memo){0},
                                  profile_add_location(profile, 0, range->start)));
    }
}

static void read_rules(struct reader input)
{
    struct rule_cache *cache = rule_cache_new(1);
    struct object object = {.id = 1};
    REQUIRE(unwind_reply_take(input, "a b \n", &object, cache) == object.has_facts);
    free(object.runtime);
    for (uint64_t offset = 0; offset < 2 * RULE_REGION_SIZE; offset += 1 + offset / 64) {
        uint64_t view = offset % 3 * RULE_VIEW_DERIVED;
        const struct rule *rule = rule_cache_find(cache, object.id, offset | view).rule;
        REQUIRE(!rule || rule_is_valid(rule, rule_size(rule)));
    }
    rule_cache_free(cache);
}

static void read_probe_sites(struct reader input)
{
    CLEANUP(probe_sites_free) struct probe_sites sites = {0};
    probe_sites_decode(&input, &sites);
}

static void read_backend_answer(struct reader input)
{
    static const struct protocol *const protocols[] = {&PYROSCOPE_PROTOCOL, &PARCA_PROTOCOL,
                                                       &OTLP_PROTOCOL, &PLAIN_PROTOCOL};
    // It holds the secret, and makes no request.
    static const struct upload_settings settings = {.url = "http://me:" SECRET "@127.0.0.1:1"};
    static struct http *http;
    http = http ?: http_new(&settings, "", (const char *const[]){NULL}, NULL);
    REQUIRE(http);

    CLEANUP(http_response_free) struct http_response response = {.status = reader_u16(&input)};
    buffer_puts(&response.headers, reader_string(&input));
    size_t size = reader_left(&input);
    buffer_append(&response.body, size ? reader_bytes(&input, size) : "", size);
    response.location = http_find_header(response.headers.data, "location");
    response.media_type = http_find_header(response.headers.data, "content-type");
    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
        struct error error = {0};
        if (verdict_of(protocols[i], http, &response, &error).result != UPLOAD_DELIVERED)
            REQUIRE(*error.text && !strstr(error.text, SECRET));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const readers[])(struct reader input) = {
        read_sideband_record, read_names, read_probe_sites, read_backend_answer, read_rules};
    if (size)
        readers[data[0] % ARRAY_SIZE(readers)](reader_of(data + 1, size - 1));
    return 0;
}
