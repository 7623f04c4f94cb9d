// A POST whose body is the .pb.gz file.
#include <jansson.h>

#include "base/text.h"
#include "output/upload/protocol.h"

static bool says_something(const json_t *value)
{
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

// No answer is defined, but these are the usual ways in which an API says no under a 200.
static bool reports_failure(const struct buffer *body)
{
    json_auto_t *answer = json_loadb(body->data, body->size, 0, NULL);
    return says_something(json_object_get(answer, "error")) ||
           says_something(json_object_get(answer, "errors")) ||
           json_is_false(json_object_get(answer, "ok")) ||
           json_is_false(json_object_get(answer, "success")) ||
           text_equal(json_string_value(json_object_get(answer, "status")), "error");
}

static struct verdict judge(const struct http_response *response, struct buffer *reason)
{
    if (!reports_failure(&response->body))
        return (struct verdict){.result = UPLOAD_DELIVERED};
    buffer_puts(reason, response->body.data);
    return (struct verdict){.result = UPLOAD_DENIED};
}

const struct protocol PLAIN_PROTOCOL = {
    .route = "",
    .headers = (const char *const[]){"Content-Type: application/octet-stream", NULL},
    .judge = judge,
};
