// Parca's WriteRaw method, in gRPC-Web, which unlike gRPC passes through any HTTP/1.1 proxy.
#include <endian.h>

#include "base/reader.h"
#include "base/units.h"
#include "output/upload/pool.h"
#include "output/upload/protocol.h"
#include "output/upload/retry.h"
#include "output/upload/series.h"
#include "output/upload/snapshot.h"
#include "output/upload/verdict.h"
#include "profile/pprof.h"
#include "proto/parca.pb-c.h"

// A frame is a byte of flags, a big-endian size, and a message or the trailers.
#define FRAME_OF_MESSAGE 0x00
#define FRAME_OF_TRAILERS 0x80

static void add_payload(struct pool *pool, const struct profile *profile, Parca__Series *series)
{
    if (!profile)
        return;
    struct buffer pprof = {0};
    pprof_encode(profile, true, &pprof);
    series->payloads[series->n_payloads++]->pprof =
        (ProtobufCBinaryData){pprof.size, pool_own(pool, pprof.data)};
}

static void fill_series(struct pool *pool, const struct profile *batch,
                        const struct series_index *index, uint32_t id, Parca__Series *series)
{
    size_t count;
    const struct profile_label *labels = series_labels(index, id, &count);
    series->labels = pool_message(pool, &parca__labels__descriptor);
    Parca__Label **items = POOL_FILL(pool, series->labels, items, parca__label, count + 1);
    for (size_t i = 0; i < count; i++) {
        items[i]->name = (char *)profile_string(batch, labels[i].key);
        items[i]->value = (char *)profile_string(batch, labels[i].text);
    }
    items[count]->name = "__name__";
    items[count]->value = (char *)series_metric_name(batch);

    CLEANUP(profile_freep) struct profile *part = split_series(batch, index, id);
    POOL_FILL(pool, series, payloads, parca__payload, 2);
    series->n_payloads = 0;
    if (!snapshot_is_in(part)) {
        add_payload(pool, part, series);
        return;
    }
    // Parca divides all the values of a profile by its duration, unless it has none.
    CLEANUP(profile_freep) struct profile *growth = snapshot_part(part, false);
    CLEANUP(profile_freep) struct profile *levels = snapshot_part(part, true);
    add_payload(pool, growth, series);
    add_payload(pool, levels, series);
}

static void encode(struct profile *batch, struct buffer *body)
{
    AUTO_POOL pool = {0};
    Parca__Request request = PARCA__REQUEST__INIT;
    CLEANUP(series_index_free) struct series_index index = series_index_of(batch);
    POOL_FILL(&pool, &request, series, parca__series, index.first_set.count);
    for (size_t i = 0; i < request.n_series; i++)
        fill_series(&pool, batch, &index, i, request.series[i]);
    uint8_t flags = FRAME_OF_MESSAGE;
    uint32_t size = htobe32(parca__request__get_packed_size(&request));
    buffer_append(body, &flags, sizeof(flags));
    buffer_append(body, &size, sizeof(size));
    message_append(&request.base, body);
}

// A string to free. An answer without a message has its trailers among the headers.
static char *find_trailers(const struct http_response *response)
{
    struct reader reader = reader_of(response->body.data, response->body.size);
    while (reader_left(&reader)) {
        uint8_t flags = reader_u8(&reader);
        uint32_t size = __builtin_bswap32(reader_u32(&reader));
        const char *frame = reader_bytes(&reader, size);
        if (frame && flags & FRAME_OF_TRAILERS)
            return xstrndup(frame, size);
    }
    return xstrdup(response->headers.data);
}

static struct verdict judge(const struct http_response *response, struct buffer *reason)
{
    AUTO_FREE char *trailers = find_trailers(response);
    AUTO_FREE char *text = http_find_header(trailers, "grpc-status");
    AUTO_FREE char *message = http_find_header(trailers, "grpc-message");
    uint64_t status;
    if (text && parse_number(text, 0, INT32_MAX, &status, NULL) == 0) {
        buffer_printf(reason, "gRPC status %s %s", text, message ?: "");
        return (struct verdict){.result = result_of_grpc_status((long)status)};
    }
    buffer_puts(reason, "no gRPC status");
    if (response->body.size && response->body.data[0] == FRAME_OF_MESSAGE) // it was cut short
        return (struct verdict){.result = UPLOAD_FAILED};
    buffer_puts(reason, ", which is ");
    return verdict_on_strange_answer(response, "Parca", reason);
}

const struct protocol PARCA_PROTOCOL = {
    .route = "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw",
    .headers =
        (const char *const[]){"Content-Type: application/grpc-web+proto", "X-Grpc-Web: 1", NULL},
    .encode = encode,
    .plain_keys = true,
    .names_addresses = true,
    .adds_up_levels = true,
    .judge = judge,
};
