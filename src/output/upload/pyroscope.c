// Pyroscope's Push route, in the Connect protocol. Unlike /ingest, its status tells a bad profile
// from a backend in trouble, and one request can carry many services.
#include "output/upload/pool.h"
#include "output/upload/protocol.h"
#include "output/upload/series.h"
#include "output/upload/snapshot.h"
#include "output/upload/verdict.h"
#include "profile/pprof.h"
#include "proto/pyroscope.pb-c.h"

static void fill_series(struct pool *pool, const struct profile *batch,
                        const struct series_index *index, uint32_t id, Pyroscope__Series *series)
{
    size_t count;
    const struct profile_label *labels = series_labels(index, id, &count);
    bool is_memory = snapshot_is_in(batch);
    POOL_FILL(pool, series, labels, pyroscope__label, count + 1 + is_memory);
    for (size_t i = 0; i < count; i++) {
        series->labels[i]->name = (char *)profile_string(batch, labels[i].key);
        series->labels[i]->value = (char *)profile_string(batch, labels[i].text);
    }
    series->labels[count]->name = "__name__";
    series->labels[count]->value = (char *)series_metric_name(batch);

    CLEANUP(profile_freep) struct profile *part = split_series(batch, index, id);
    if (is_memory) {
        // Or it would take alloc_space for a running total, and keep only the differences.
        series->labels[count + 1]->name = "__delta__";
        series->labels[count + 1]->value = "false";
        // It shows a profile at one moment, which for a level must be the end.
        part->time_nanos = snapshot_time(part);
    }
    struct buffer pprof = {0};
    pprof_encode(part, true, &pprof);
    POOL_FILL(pool, series, payloads, pyroscope__payload, 1);
    series->payloads[0]->pprof = (ProtobufCBinaryData){pprof.size, pool_own(pool, pprof.data)};
}

static void encode(struct profile *batch, struct buffer *body)
{
    AUTO_POOL pool = {0};
    Pyroscope__Request request = PYROSCOPE__REQUEST__INIT;
    CLEANUP(series_index_free) struct series_index index = series_index_of(batch);
    POOL_FILL(&pool, &request, series, pyroscope__series, index.first_set.count);
    for (size_t i = 0; i < request.n_series; i++)
        fill_series(&pool, batch, &index, i, request.series[i]);
    message_append(&request.base, body);
}

static struct verdict judge(const struct http_response *response, struct buffer *reason)
{
    Pyroscope__Response *answer = verdict_unpack_answer(
        response, &pyroscope__response__descriptor, (const char *[]){"application/proto", NULL});
    if (!answer)
        return verdict_on_strange_answer(response, "Pyroscope", reason);
    pyroscope__response__free_unpacked(answer, NULL);
    return (struct verdict){.result = UPLOAD_DELIVERED};
}

const struct protocol PYROSCOPE_PROTOCOL = {
    .route = "/push.v1.PusherService/Push",
    .headers = (const char *const[]){"Content-Type: application/proto",
                                     "Connect-Protocol-Version: 1", NULL},
    .encode = encode,
    .plain_keys = true,
    // Before 2.1, it makes a series for each trace_id.
    .link_ids = LINK_SPAN_ID,
    .max_depth = PROTOCOL_MAX_DEPTH,
    .judge = judge,
};
