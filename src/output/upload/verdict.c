#include "output/upload/verdict.h"

#include "base/text.h"
#include "output/upload/retry.h"

#define CHECK_THE_URL "check the URL and the protocol"

// With these words Go, nginx and Apache answer 400 to a fault of the connection, not of the
// profile.
static const char *const TLS_COMPLAINTS[] = {"to an HTTPS server", "sent to HTTPS port",
                                             "to an SSL-enabled server", "SSL certificate", NULL};
// Pyroscope, a Collector and gRPC mean 413 by these, and answer with another status.
static const char *const SIZE_COMPLAINTS[] = {"exceeds the size limit",
                                              "exceeds the samples count limit",
                                              "request body too large", "larger than max", NULL};
static const char *const TIME_COMPLAINTS[] = {"outside of ingestion window", NULL};

static const char *const PAGE_TAGS[] = {"<!doctype html", "<html",   "<body", "<form",
                                        "<meta",          "<script", NULL};

static bool mentions(const char *text, const char *const *phrases)
{
    for (; text && *phrases; phrases++) {
        if (strstr(text, *phrases))
            return true;
    }
    return false;
}

// Many servers call a bare "OK" HTML, and some do not say what a page is.
static bool is_web_page(const struct http_response *response)
{
    const char *body = response->body.data;
    if (response->media_type && strcasestr(response->media_type, "html"))
        return strchr(body, '<');
    body = text_after(body, "\xef\xbb\xbf") ?: body;
    body += strspn(body, " \t\r\n");
    for (const char *const *tag = PAGE_TAGS; *body == '<' && *tag; tag++) {
        if (strcasestr(body, *tag))
            return true;
    }
    return false;
}

static bool is_about_credentials(long status)
{
    return status == 401 || status == 403 || status == 407;
}

void *verdict_unpack_answer(const struct http_response *response,
                            const ProtobufCMessageDescriptor *type, const char *const *media_types)
{
    while (response->media_type && *media_types &&
           strcasecmp(response->media_type, *media_types) != 0)
        media_types++;
    if (!*media_types)
        return NULL;
    ProtobufCMessage *message = protobuf_c_message_unpack(type, NULL, response->body.size,
                                                          (const uint8_t *)response->body.data);
    // Much text can be read as protobuf, so an answer without a type must have nothing strange.
    if (message && !response->media_type && (response->status != 200 || message->n_unknown_fields))
        protobuf_c_message_free_unpacked(TAKE_PTR(message), NULL);
    return message;
}

struct verdict verdict_on_strange_answer(const struct http_response *response, const char *backend,
                                         struct buffer *reason)
{
    buffer_printf(reason, "not the answer of %s%s%s", backend, response->body.size ? ": " : "",
                  response->body.data);
    return (struct verdict){.result = UPLOAD_DENIED, .cure = CHECK_THE_URL};
}

static struct verdict judge_success(const struct protocol *protocol,
                                    const struct http_response *response, struct buffer *reason)
{
    if (!is_web_page(response))
        return protocol->judge(response, reason);
    // A login page, or a user interface that answers every path. Nothing was stored.
    buffer_puts(reason, "a web page");
    return (struct verdict){.result = UPLOAD_DENIED, .cure = CHECK_THE_URL};
}

static struct verdict judge_failure(const struct protocol *protocol,
                                    const struct http_response *response, struct buffer *reason)
{
    if (response->status == 400 && mentions(response->body.data, TLS_COMPLAINTS))
        return (struct verdict){
            .result = UPLOAD_DENIED,
            .cure = "it wants an https:// URL, or a client certificate that it accepts"};
    // Such an answer may quote them in a form that profd would not recognize.
    if (is_about_credentials(response->status))
        return (struct verdict){
            .result = UPLOAD_DENIED,
            .cure = "check the credentials: token-file, header, or the user in the URL"};

    struct verdict verdict = {.result = result_of_http_status(response->status),
                              .is_too_large = response->status == 413};
    if (!is_web_page(response))
        buffer_append(reason, response->body.data, response->body.size);
    // The backends never answer with a page, so a proxy has turned down more than this profile.
    else if (response->status == 400 && protocol->encode)
        verdict.result = UPLOAD_DENIED;
    verdict.cure = verdict.result == UPLOAD_DENIED ? CHECK_THE_URL : NULL;
    if (protocol->review)
        protocol->review(response, &verdict, reason);
    return verdict;
}

static void find_cause(struct verdict *verdict, const char *reason)
{
    if (verdict->is_too_large || mentions(reason, SIZE_COMPLAINTS)) {
        verdict->result = UPLOAD_REFUSED;
        verdict->is_too_large = true;
        verdict->cure = "raise the limit on the size of a request, at the backend or its proxy";
    } else if (mentions(reason, TIME_COMPLAINTS)) {
        verdict->is_out_of_time = true;
        verdict->cure = "this host's clock must be within 10 minutes of Pyroscope's; for a profile "
                        "over an hour old, raise its -validation.reject-older-than";
    }
}

struct verdict verdict_of(const struct protocol *protocol, const struct http *http,
                          const struct http_response *response, struct error *error)
{
    AUTO_BUFFER reason = {0};
    struct verdict verdict = result_of_http_status(response->status) == UPLOAD_DELIVERED
                                 ? judge_success(protocol, response, &reason)
                                 : judge_failure(protocol, response, &reason);
    if (verdict.result == UPLOAD_DELIVERED)
        return verdict;
    if (verdict.result != UPLOAD_DENIED && !verdict.is_final)
        find_cause(&verdict, reason.data);

    AUTO_FREE char *shown = http_hide_secrets(http, reason.data ?: "");
    error_set(error, EPROTO, "the server answered %ld%s%s", response->status, *shown ? ": " : "",
              shown);
    if (response->location) {
        AUTO_FREE char *location = upload_hide_secrets("upload", response->location);
        AUTO_FREE char *target = http_hide_secrets(http, location);
        error_cure(error, "it redirects to %s; if that is the backend, upload there", target);
    } else if (verdict.cure) {
        error_cure(error, "%s", verdict.cure);
    }
    return verdict;
}
