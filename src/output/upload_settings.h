// Where profiles are uploaded, and how. `record` and `run` embed this in their own settings.
#pragma once

#include "base/options.h"

enum upload_protocol {
    UPLOAD_PYROSCOPE,
    UPLOAD_PARCA,
    UPLOAD_OTLP,
    UPLOAD_HTTP,
};
extern const char *const UPLOAD_PROTOCOL_NAMES[];

// An empty text counts as none, so that a flag can cancel a config key.
struct upload_settings {
    char *url; // may hold USER:PASSWORD@
    enum upload_protocol protocol;
    string_list headers; // NAME: VALUE
    string_list labels;  // keys of per-process labels that are to be sent too
    char *token_file;
    char *ca_file;
    char *cert_file, *key_file;
};

bool upload_is_enabled(const struct upload_settings *settings);
// Checks that the settings fit together and that their files can be read.
int upload_settings_check(const struct upload_settings *settings, struct error *error);
void upload_settings_copy(struct upload_settings *copy, const struct upload_settings *settings);
// For a copy; options_free() frees settings that a table has filled.
void upload_settings_free(struct upload_settings *settings);

// A string to free: the value of the setting `key` with its secrets replaced by "***". The values
// of keys that hold no secret, uploading's or not, are copied as they are.
char *upload_hide_secrets(const char *key, const char *value);

// No error of these two repeats the text, which may be secret.
int upload_check_url(const char *text, struct error *error);
int upload_check_header(const char *text, struct error *error);

// The rows of an option table that fill a `struct upload_settings` at `base`.
// clang-format off
#define UPLOAD_FIELD(base, field) ((base) + offsetof(struct upload_settings, field))
#define UPLOAD_OPTIONS(base) \
    {"upload", 0, OPTION_TEXT, UPLOAD_FIELD(base, url), "URL", \
     .help = "the backend's base URL; for the http protocol, the whole URL", \
     .check = upload_check_url}, \
    {"protocol", 0, OPTION_CHOICE, UPLOAD_FIELD(base, protocol), NULL, "pyroscope", \
     "what the backend speaks", .choices = UPLOAD_PROTOCOL_NAMES}, \
    {"upload-label", 0, OPTION_LIST, UPLOAD_FIELD(base, labels), "KEY", \
     .help = "upload a label that is left out by default, such as comm; repeatable"}, \
    {"header", 0, OPTION_LIST, UPLOAD_FIELD(base, headers), "'NAME: VALUE'", \
     .help = "one more header for each upload; repeatable", .check = upload_check_header}, \
    {"token-file", 0, OPTION_TEXT, UPLOAD_FIELD(base, token_file), "FILE", \
     .help = "holds a bearer token, or the password of the user that the URL names"}, \
    {"ca-file", 0, OPTION_TEXT, UPLOAD_FIELD(base, ca_file), "FILE", \
     .help = "PEM certificates to trust instead of the system's"}, \
    {"cert-file", 0, OPTION_TEXT, UPLOAD_FIELD(base, cert_file), "FILE", \
     .help = "a PEM client certificate"}, \
    {"key-file", 0, OPTION_TEXT, UPLOAD_FIELD(base, key_file), "FILE", \
     .help = "the client certificate's key, if it is not in the same file"}
// clang-format on
// The token in a token-file, to free; or NULL.
char *upload_read_token(const char *path, struct error *error);
