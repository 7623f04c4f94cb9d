#include "output/upload/verdict.h"

#include "base/text.h"
#include "output/upload/retry.h"

// With these words Go, nginx and Apache answer 400 to a fault of the connection, not of the
// profile.
static const char *const TLS_COMPLAINTS[] = {"to an HTTPS server", "sent to HTTPS port",
                                             "to an SSL-enabled server", "SSL certificate"};

static bool complains_of_tls(const struct http_response *response)
{
    for (size_t i = 0; i < ARRAY_SIZE(TLS_COMPLAINTS); i++) {
        if (response->status == 400 && strstr(response->body.data, TLS_COMPLAINTS[i]))
            return true;
    }
    return false;
}

static bool is_about_credentials(long status)
{
    return status == 401 || status == 403 || status == 407;
}

static void describe(const struct http *http, long status, const char *reason, struct error *error)
{
    AUTO_FREE char *shown = http_hide_secrets(http, reason ?: "");
    error_set(error, EPROTO, "the server answered %ld%s%s", status, *shown ? ": " : "", shown);
}

static enum upload_result judge_success(const struct protocol *protocol, const struct http *http,
                                        const struct http_response *response, struct error *error)
{
    // A login page, or a user interface that answers every path. Nothing was stored.
    if (protocol->encode && response->is_web_page) {
        describe(http, response->status, "a web page", error);
        error_cure(error, "check the URL and the protocol");
        return UPLOAD_DENIED;
    }
    AUTO_BUFFER reason = {0};
    enum upload_result result =
        protocol->judge ? protocol->judge(response, &reason) : UPLOAD_DELIVERED;
    if (result != UPLOAD_DELIVERED)
        describe(http, response->status, reason.data, error);
    return result;
}

enum upload_result verdict_of(const struct protocol *protocol, const struct http *http,
                              const struct http_response *response, struct error *error)
{
    enum upload_result result = result_of_http_status(response->status);
    if (result == UPLOAD_DELIVERED)
        return judge_success(protocol, http, response, error);
    // The backends never answer with a page, so a proxy has turned down more than this profile.
    if (response->status == 400 && response->is_web_page && protocol->encode)
        result = UPLOAD_DENIED;

    // An answer about credentials may quote them in a form that profd would not recognize.
    bool is_quotable = !response->is_web_page && !is_about_credentials(response->status);
    describe(http, response->status, is_quotable ? response->body.data : NULL, error);
    if (complains_of_tls(response)) {
        error_cure(error, "it wants an https:// URL, or a client certificate that it accepts");
        return UPLOAD_DENIED;
    }
    if (is_about_credentials(response->status)) {
        error_cure(error, "check the credentials: token-file, header, or the user in the URL");
    } else if (response->location) {
        AUTO_FREE char *location = upload_hide_secrets("upload", response->location);
        AUTO_FREE char *shown = http_hide_secrets(http, location);
        error_cure(error, "it redirects to %s; if that is the backend, upload there", shown);
    } else if (result == UPLOAD_DENIED) {
        error_cure(error, "check the URL and the protocol");
    }
    return result;
}
