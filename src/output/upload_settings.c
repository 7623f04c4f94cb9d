#include "output/upload_settings.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/secret_file.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_TOKEN_SIZE (64 * KIB)
#define HIDDEN "***"
#define HEADER_NAME_PUNCTUATION "!#$%&'*+-.^_`|~"

const char *const UPLOAD_PROTOCOL_NAMES[] = {"pyroscope", "parca", "otlp", "http", NULL};

bool upload_is_enabled(const struct upload_settings *settings)
{
    return !text_is_empty(settings->url);
}

// What follows "http://" or "https://", or NULL.
static const char *after_scheme(const char *url)
{
    if (strncasecmp(url, "http://", strlen("http://")) != 0 &&
        strncasecmp(url, "https://", strlen("https://")) != 0)
        return NULL;
    return strchr(url, '/') + 2;
}

int upload_check_url(const char *text, struct error *error)
{
    if (!*text)
        return 0;
    const char *authority = after_scheme(text);
    if (!authority)
        return error_set(error, EINVAL, "the URL must start with http:// or https://");
    for (const char *next = text; *next; next++) {
        if (*next == ' ' || iscntrl((uint8_t)*next))
            return error_set(error, EINVAL, "the URL holds white space (write a space as %%20)");
    }
    // A password with a slash in it would otherwise be taken for a host and a path.
    const char *at = strchr(authority, '@');
    if (at && (strchr(at + 1, '@') || at > authority + strcspn(authority, "/?#")))
        return error_set(error, EINVAL,
                         "the URL is ambiguous (in a password or path, write @ as %%40; in a "
                         "password, write / ? and # as %%2F, %%3F and %%23)");
    const char *host = at ? at + 1 : authority;
    if (strcspn(host, ":/?#") == 0)
        return error_set(error, EINVAL, "the URL names no host");
    AUTO_FREE char *address = xstrndup(host, strcspn(host, "/?#"));
    if (*address == '[' && !strchr(address, ']'))
        return error_set(error, EINVAL, "the URL's IPv6 address lacks its closing bracket");
    const char *colon = strchr(strchr(address, ']') ?: address, ':');
    uint64_t port;
    if (colon && colon[1] && parse_number(colon + 1, 1, UINT16_MAX, &port, NULL) < 0)
        return error_set(error, EINVAL, "the URL's port is not a number from 1 to 65535");
    return 0;
}

int upload_check_header(const char *text, struct error *error)
{
    const char *next = text;
    while (isalnum((uint8_t)*next) || (*next && strchr(HEADER_NAME_PUNCTUATION, *next)))
        next++;
    if (next == text || *next != ':')
        return error_set(error, EINVAL, "a header reads NAME: VALUE, as in X-Scope-OrgID: team-a");
    for (; *next; next++) {
        if (iscntrl((uint8_t)*next) && *next != '\t')
            return error_set(error, EINVAL, "a header must be one line of text");
    }
    return 0;
}

static int check_readable(const char *key, const char *path, struct error *error)
{
    if (text_is_empty(path))
        return 0;
    char byte;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    // Reading nothing finds out a directory, and takes nothing from a pipe.
    if (fd < 0 || read(fd, &byte, 0) < 0)
        return error_sys(error, errno, "cannot read the %s %s", key, path);
    return 0;
}

char *upload_read_token(const char *path, struct error *error)
{
    return secret_file_read("token-file", path, MAX_TOKEN_SIZE, error);
}

int upload_settings_check(const struct upload_settings *settings, struct error *error)
{
    if (!upload_is_enabled(settings))
        return 0;
    if (!text_is_empty(settings->key_file) && text_is_empty(settings->cert_file))
        return error_set(error, EINVAL, "key-file needs a cert-file");
    int result = check_readable("token-file", settings->token_file, error);
    if (!result && !text_is_empty(settings->token_file)) {
        AUTO_FREE char *token = upload_read_token(settings->token_file, error);
        result = token ? 0 : -EINVAL;
    }
    result = result ?: check_readable("ca-file", settings->ca_file, error);
    result = result ?: check_readable("cert-file", settings->cert_file, error);
    return result ?: check_readable("key-file", settings->key_file, error);
}

static char *copy_text(const char *text)
{
    return text_is_empty(text) ? NULL : xstrdup(text);
}

void upload_settings_copy(struct upload_settings *copy, const struct upload_settings *settings)
{
    *copy = (struct upload_settings){
        .url = copy_text(settings->url),
        .protocol = settings->protocol,
        .token_file = copy_text(settings->token_file),
        .ca_file = copy_text(settings->ca_file),
        .cert_file = copy_text(settings->cert_file),
        .key_file = copy_text(settings->key_file),
    };
    VEC_FOREACH (header, &settings->headers)
        vec_push(&copy->headers, xstrdup(*header));
    VEC_FOREACH (label, &settings->labels)
        vec_push(&copy->labels, xstrdup(*label));
}

void upload_settings_free(struct upload_settings *settings)
{
    free(settings->url);
    string_list_free(&settings->headers);
    string_list_free(&settings->labels);
    free(settings->token_file);
    free(settings->ca_file);
    free(settings->cert_file);
    free(settings->key_file);
    *settings = (struct upload_settings){0};
}

// A user name may be a key itself, and signed URLs carry theirs in the query.
static char *hide_in_url(const char *url)
{
    const char *authority = after_scheme(url) ?: url;
    const char *at = strrchr(authority, '@');
    const char *host = at ? at + 1 : authority;
    int shown = (int)strcspn(host, "?#");
    return xasprintf("%.*s%s%.*s%s", (int)(authority - url), url, at ? HIDDEN "@" : "", shown, host,
                     host[shown] == '?' ? "?" HIDDEN : "");
}

char *upload_hide_secrets(const char *key, const char *value)
{
    if (text_equal(key, "upload") || text_equal(key, "debuginfod"))
        return hide_in_url(value);
    if (text_equal(key, "header"))
        return xasprintf("%.*s: " HIDDEN, (int)strcspn(value, ": "), value);
    return xstrdup(value);
}
