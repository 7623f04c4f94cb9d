#include "output/upload_result.h"

const char *upload_result_name(enum upload_result result)
{
    static const char *const names[UPLOAD_RESULT_COUNT] = {
        [UPLOAD_DELIVERED] = "delivered",
        [UPLOAD_REFUSED] = "refused",
        [UPLOAD_DENIED] = "denied",
        [UPLOAD_FAILED] = "failed",
    };
    return names[result];
}
