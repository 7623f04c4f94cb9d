#include "output/upload/retry.h"

#include "base/macros.h"

#define FIRST_BOUND SECOND

enum upload_result result_of_http_status(long status)
{
    if (status >= 200 && status < 300)
        return UPLOAD_DELIVERED;
    switch (status) {
    // Only these can speak of the profile itself.
    case 400: // Bad Request
    case 409: // Conflict
    case 413: // Content Too Large
    case 422: // Unprocessable Content
        return UPLOAD_REFUSED;
    case 408: // Request Timeout
    case 425: // Too Early
    case 429: // Too Many Requests
        return UPLOAD_FAILED;
    default:
        return status >= 300 && status < 500 ? UPLOAD_DENIED : UPLOAD_FAILED;
    }
}

enum upload_result result_of_grpc_status(long status)
{
    switch (status) {
    case 0:
        return UPLOAD_DELIVERED;
    case 3:  // invalid argument
    case 6:  // already exists
    case 11: // out of range
        return UPLOAD_REFUSED;
    case 5:  // not found
    case 7:  // permission denied
    case 12: // unimplemented
    case 16: // unauthenticated
        return UPLOAD_DENIED;
    default:
        return UPLOAD_FAILED;
    }
}

uint64_t retry_delay(unsigned failures, uint64_t longest, uint64_t retry_after, uint64_t random)
{
    uint64_t bound = FIRST_BOUND;
    for (unsigned i = 1; i < failures && bound < longest; i++)
        bound *= 2;
    bound = MIN(bound, longest);
    uint64_t backoff = bound - random % (bound / 2 + 1);
    // Hosts that were all told the same time must not all return at it.
    uint64_t asked = MIN(retry_after, RETRY_AFTER_MAX);
    return MAX(backoff, asked + random % (asked / 4 + 1));
}
