// OTLP profiles over HTTP. A series is a resource, and each sample type is a profile of its own.
#include "base/text.h"
#include "base/units.h"
#include "output/upload/otlp_dictionary.h"
#include "output/upload/protocol.h"
#include "output/upload/series.h"
#include "output/upload/snapshot.h"
#include "output/upload/verdict.h"
#include "profile/gzip.h"

#define IMAGE_KEY "container.image.name"
#define IMAGE_PARTS 3

static const char *const MEDIA_TYPES[] = {"application/x-protobuf", "application/protobuf", NULL};

// The first row that fits. Without the label `beside`, a key is the user's own.
static const struct {
    const char *ours, *theirs, *beside;
} CONVENTIONAL_KEYS[] = {
    {"service_name", "service.name", NULL},
    {"service_version", "service.version", NULL},
    {"host", "host.name", NULL},
    {"container_id", "container.id", NULL},
    {"pod_uid", "k8s.pod.uid", NULL},
    {"namespace", "k8s.namespace.name", "pod_uid"},
    {"pod", "k8s.pod.name", "pod_uid"},
    {"workload", "k8s.workload.name", "pod_uid"},
    {"container", "k8s.container.name", "pod_uid"},
    {"container", "container.name", "container_id"},
    {"image", IMAGE_KEY, "container_id"},
    {"pid", "process.pid", NULL},
    {"exe", "process.executable.path", NULL},
    {"thread_name", "thread.name", NULL},
};

// What one request is made from.
struct contents {
    const struct profile *batch;
    struct series_index index;
    int32_t *links; // for each label set
};

static const char *conventional_key(const struct profile *batch, uint32_t label_set,
                                    const char *key)
{
    for (size_t i = 0; i < ARRAY_SIZE(CONVENTIONAL_KEYS); i++) {
        const char *beside = CONVENTIONAL_KEYS[i].beside;
        if (text_equal(CONVENTIONAL_KEYS[i].ours, key) &&
            (!beside || profile_find_label(batch, label_set, beside)))
            return CONVENTIONAL_KEYS[i].theirs;
    }
    return key;
}

static Otlp__Value *add_label(struct pool *pool, Otlp__Resource *resource, const char *key,
                              const char *text)
{
    Otlp__Label *label = resource->labels[resource->n_labels++];
    label->key = (char *)key;
    return label->value = otlp_text_value(pool, text);
}

// "NAME:TAG@DIGEST", of which the name may hold a registry's port.
static void add_image(struct pool *pool, Otlp__Resource *resource, const char *image)
{
    char *digest = pool_own(pool, xstrdup(image)), *name = strsep(&digest, "@");
    char *colon = text_after(name, "sha256:") ? NULL : strchr(text_basename(name), ':');
    if (colon)
        *colon = '\0';
    add_label(pool, resource, IMAGE_KEY, name);
    if (colon)
        add_label(pool, resource, "container.image.tag", colon + 1);
    if (digest)
        add_label(pool, resource, "oci.manifest.digest", digest);
}

static Otlp__Resource *resource_of(struct pool *pool, const struct contents *contents,
                                   uint32_t series)
{
    const struct profile *batch = contents->batch;
    uint32_t label_set = contents->index.first_set.items[series];
    size_t count;
    const struct profile_label *labels = series_labels(&contents->index, series, &count);
    Otlp__Resource *resource = pool_message(pool, &otlp__resource__descriptor);
    POOL_FILL(pool, resource, labels, otlp__label, count + IMAGE_PARTS - 1);
    resource->n_labels = 0;
    for (size_t i = 0; i < count; i++) {
        const char *ours = profile_string(batch, labels[i].key);
        const char *key = conventional_key(batch, label_set, ours);
        const char *text = profile_string(batch, labels[i].text);
        if (key != ours && text_equal(key, IMAGE_KEY)) {
            add_image(pool, resource, text);
            continue;
        }
        Otlp__Value *value = add_label(pool, resource, key, text);
        uint64_t pid;
        if (text_equal(ours, "pid") && parse_number(text, 0, INT32_MAX, &pid, NULL) == 0) {
            value->kind_case = OTLP__VALUE__KIND_NUMBER;
            value->number = (int64_t)pid;
        }
    }
    return resource;
}

static Otlp__ValueType *value_type_of(struct pool *pool, struct profile_value_type type)
{
    Otlp__ValueType *out = pool_message(pool, &otlp__value_type__descriptor);
    out->type = type.type;
    out->unit = type.unit;
    return out;
}

static void fill_profile(struct pool *pool, const struct contents *contents, uint32_t series,
                         size_t column, Otlp__Profile *out)
{
    const struct profile *batch = contents->batch;
    out->sample_type = value_type_of(pool, batch->sample_types.items[column]);
    out->period_type = value_type_of(pool, batch->period_type);
    out->period = batch->period;
    bool is_level = snapshot_has_column(batch, column);
    out->time_nanos = is_level ? snapshot_time(batch) : batch->time_nanos;
    out->duration_nanos = is_level ? 0 : batch->duration_nanos;
    // Most stacks either grow or hold, not both.
    bool skips_zeros = snapshot_is_in(batch);
    AUTO_VEC(size_t) members = {0};
    for (size_t index = 0; index < profile_sample_count(batch); index++) {
        if (contents->index.of_set.items[profile_sample(batch, index)->labels] == series &&
            (!skips_zeros || profile_values(batch, index)[column]))
            vec_push(&members, index);
    }
    POOL_FILL(pool, out, samples, otlp__sample, members.count);
    for (size_t i = 0; i < members.count; i++) {
        const struct profile_sample *sample = profile_sample(batch, members.items[i]);
        out->samples[i]->stack = sample->stack + 1;
        out->samples[i]->link = contents->links[sample->labels];
        out->samples[i]->values = &profile_values(batch, members.items[i])[column];
        out->samples[i]->n_values = 1;
    }
}

static void fill_series(struct pool *pool, const struct contents *contents, uint32_t id,
                        Otlp__Series *series)
{
    const struct profile *batch = contents->batch;
    series->resource = resource_of(pool, contents, id);
    Otlp__Scoped *scoped = *POOL_FILL(pool, series, scoped, otlp__scoped, 1);
    scoped->producer = pool_message(pool, &otlp__producer__descriptor);
    scoped->producer->name = "profd";
    scoped->producer->version = PROFD_VERSION;
    // Receivers work CPU time out from the count and the period, and would add a second copy to it.
    size_t columns = batch->sample_types.count;
    if (series_is_periodic(batch))
        columns = MIN(columns, 1);
    POOL_FILL(pool, scoped, profiles, otlp__profile, columns);
    scoped->n_profiles = 0;
    for (size_t column = 0; column < columns; column++) {
        Otlp__Profile *profile = scoped->profiles[scoped->n_profiles];
        fill_profile(pool, contents, id, column, profile);
        scoped->n_profiles += profile->n_samples > 0;
    }
}

static void encode(struct profile *batch, struct buffer *body)
{
    AUTO_POOL pool = {0};
    Otlp__Request request = OTLP__REQUEST__INIT;
    // A profile has no name here, so only its period type can tell resident memory from the heap.
    if (!series_keeps_period(batch))
        batch->period_type.type = profile_add_string(batch, series_metric_name(batch));
    request.dictionary = otlp_dictionary_of(&pool, batch);
    struct contents contents = {.batch = batch,
                                .index = series_index_of(batch),
                                .links =
                                    otlp_dictionary_add_links(&pool, request.dictionary, batch)};
    POOL_FILL(&pool, &request, series, otlp__series, contents.index.first_set.count);
    for (size_t i = 0; i < request.n_series; i++)
        fill_series(&pool, &contents, i, request.series[i]);
    series_index_free(&contents.index);
    AUTO_BUFFER plain = {0};
    message_append(&request.base, &plain);
    gzip_compress(plain.data, plain.size, GZIP_QUICK, body);
}

static struct verdict judge(const struct http_response *response, struct buffer *reason)
{
    Otlp__Response *answer =
        verdict_unpack_answer(response, &otlp__response__descriptor, MEDIA_TYPES);
    if (!answer)
        return verdict_on_strange_answer(response, "an OTLP receiver", reason);
    bool is_rejected = answer->rejection && answer->rejection->profiles > 0;
    if (is_rejected)
        buffer_printf(reason, "a part was rejected: %s", answer->rejection->reason);
    otlp__response__free_unpacked(answer, NULL);
    return (struct verdict){.result = is_rejected ? UPLOAD_REFUSED : UPLOAD_DELIVERED,
                            .is_final = is_rejected};
}

static void review(const struct http_response *response, struct verdict *verdict,
                   struct buffer *reason)
{
    Otlp__Status *answer = verdict_unpack_answer(response, &otlp__status__descriptor, MEDIA_TYPES);
    if (answer && reason->size) {
        buffer_truncate(reason, 0);
        buffer_puts(reason, answer->reason);
    }
    otlp__status__free_unpacked(answer, NULL);

    long status = response->status;
    bool is_retryable = status == 429 || status == 502 || status == 503 || status == 504;
    // A denial is no fault of the profile's, and the backlog must outlast a mistake in the
    // settings.
    verdict->discourages_retry = !is_retryable && verdict->result != UPLOAD_DENIED;
    // A receiver without profiles lacks the route, and an older one cannot decode the request.
    if (status == 400 || status == 404 || status == 405 || status == 500)
        verdict->cure =
            "check the URL and the protocol; OTLP profiles need Pyroscope 1.20 or later, "
            "or a Collector 0.148 or later with "
            "--feature-gates=service.profilesSupport and a profiles pipeline";
}

const struct protocol OTLP_PROTOCOL = {
    .route = "/v1development/profiles",
    .headers = (const char *const[]){"Content-Type: application/x-protobuf",
                                     "Content-Encoding: gzip", NULL},
    .encode = encode,
    .link_ids = LINK_BOTH_IDS,
    .has_profile_per_type = true,
    .max_depth = PROTOCOL_MAX_DEPTH,
    .judge = judge,
    .review = review,
};
