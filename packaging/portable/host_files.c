// The archive's TLS libraries have Debian's paths built in. This library is loaded before them, and
// gives them the files that fit the host.
#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static const char *const trust_stores[] = {
    "/etc/ssl/certs/ca-certificates.crt",                // Debian, Ubuntu, Arch, NixOS
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora, RHEL
    "/etc/pki/tls/certs/ca-bundle.crt",                  // older ones of that family
    "/etc/ssl/ca-bundle.pem",                            // SUSE
    "/etc/ssl/cert.pem",                                 // Alpine
    NULL,
};

// Gives `path`, unless that is Debian's trust store. `own` is room for the answer.
static const char *replace_trust_store(const char *path, char own[PATH_MAX])
{
    if (strcmp(path, trust_stores[0]) != 0)
        return path;
    for (const char *const *store = trust_stores; *store; store++) {
        if (access(*store, F_OK) == 0)
            return *store;
    }
    Dl_info library;
    if (!dladdr(trust_stores, &library))
        return path;
    int folder_length = (int)(strrchr(library.dli_fname, '/') - library.dli_fname);
    snprintf(own, PATH_MAX, "%.*s/ca-certificates.crt", folder_length, library.dli_fname);
    return own;
}

// OpenSSL, for uploads.
EXPORTED FILE *fopen(const char *filename, const char *modes)
{
    char own[PATH_MAX];
    __typeof__(fopen) *next = dlsym(RTLD_NEXT, "fopen");
    return next(replace_trust_store(filename, own), modes);
}

EXPORTED FILE *fopen64(const char *filename, const char *modes) __attribute__((alias("fopen")));

// GnuTLS, for debuginfod.
typedef int trust_function(void *credentials, const char *path, int format);
EXPORTED trust_function gnutls_certificate_set_x509_trust_file;
EXPORTED trust_function gnutls_certificate_set_x509_trust_dir;

int gnutls_certificate_set_x509_trust_file(void *credentials, const char *path, int format)
{
    char own[PATH_MAX];
    trust_function *next = dlsym(dlopen("libgnutls.so.30", RTLD_NOW), __func__);
    return next(credentials, replace_trust_store(path, own), format);
}

// Debian 12's libcurl names only the folder /etc/ssl/certs, which a host may lack.
int gnutls_certificate_set_x509_trust_dir(void *credentials, const char *path, int format)
{
    (void)path;
    return gnutls_certificate_set_x509_trust_file(credentials, trust_stores[0], format);
}

// The host's settings for both are written for its own versions, and may ask for its modules. The
// variables are not really set, as they would reach a command that profd starts.
EXPORTED char *secure_getenv(const char *name)
{
    char *value = getenv(name);
    bool names_settings =
        strcmp(name, "OPENSSL_CONF") == 0 || strcmp(name, "GNUTLS_SYSTEM_PRIORITY_FILE") == 0;
    return !value && names_settings ? "/dev/null" : value;
}
