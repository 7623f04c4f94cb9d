// What a backend's answer to one request comes to.
#pragma once

#include "output/upload/protocol.h"

// Unless the profile was delivered, `error` says why, and names the cure if there is one.
enum upload_result verdict_of(const struct protocol *protocol, const struct http *http,
                              const struct http_response *response, struct error *error);
