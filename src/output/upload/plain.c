// A POST whose body is the .pb.gz file.
#include <jansson.h>

#include "base/text.h"
#include "output/upload/protocol.h"

static bool says_something(const json_t *value)
{
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

static bool means_failure(const char *key, const json_t *value)
{
    if (strcasecmp(key, "error") == 0 || strcasecmp(key, "errors") == 0)
        return says_something(value);
    if (strcasecmp(key, "ok") == 0 || strcasecmp(key, "success") == 0)
        return json_is_false(value);
    return strcasecmp(key, "status") == 0 && text_equal(json_string_value(value), "error");
}

// No answer is defined, but these are the usual ways in which an API says no under a 200.
static bool reports_failure(const char *body)
{
    json_auto_t *answer = json_loads(body, JSON_DECODE_INT_AS_REAL, NULL);
    // Such as JSON in another encoding, or cut short.
    if (!answer)
        return strcasestr(body, "\"error\":");
    const char *key;
    json_t *value;
    json_object_foreach(answer, key, value)
    {
        if (means_failure(key, value))
            return true;
    }
    return false;
}

static struct verdict judge(const struct http_response *response, struct buffer *reason)
{
    if (!reports_failure(response->body.data))
        return (struct verdict){.result = UPLOAD_DELIVERED};
    buffer_puts(reason, response->body.data);
    return (struct verdict){.result = UPLOAD_DENIED};
}

const struct protocol PLAIN_PROTOCOL = {
    .route = "",
    .headers = (const char *const[]){"Content-Type: application/octet-stream", NULL},
    .judge = judge,
};
