// What a backend's answer to one request comes to.
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "output/upload/protocol.h"

// Unless the request was delivered, `error` says why, and names the cure if there is one.
struct verdict verdict_of(const struct protocol *protocol, const struct http *http,
                          const struct http_response *response, struct error *error);

// ---- For a protocol's own judge ----

// The answer's message, to free with protobuf-c; NULL if the answer is something else.
// `media_types` ends with NULL.
void *verdict_unpack_answer(const struct http_response *response,
                            const ProtobufCMessageDescriptor *type, const char *const *media_types);
// For a 2xx that the protocol does not define, as from a proxy or another service.
struct verdict verdict_on_strange_answer(const struct http_response *response, const char *backend,
                                         struct buffer *reason);
