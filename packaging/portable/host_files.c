// The archive's TLS libraries have Debian's paths built in. This library is loaded before them, and
// gives them the files that fit the host.
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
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

// These are written for the host's versions, and may ask for its modules.
static const char *const settings[] = {"/usr/lib/ssl/openssl.cnf", "/etc/gnutls/config", NULL};

static const char *find_trust_store(char own[PATH_MAX])
{
    for (const char *const *store = trust_stores; *store; store++) {
        if (access(*store, F_OK) == 0)
            return *store;
    }
    Dl_info library;
    if (!dladdr(trust_stores, &library))
        return trust_stores[0];
    int folder_length = (int)(strrchr(library.dli_fname, '/') - library.dli_fname);
    snprintf(own, PATH_MAX, "%.*s/ca-certificates.crt", folder_length, library.dli_fname);
    return own;
}

EXPORTED FILE *fopen(const char *filename, const char *modes)
{
    char own[PATH_MAX];
    if (strcmp(filename, trust_stores[0]) == 0)
        filename = find_trust_store(own);
    for (const char *const *file = settings; *file; file++) {
        if (strcmp(filename, *file) == 0)
            filename = "/dev/null";
    }
    __typeof__(fopen) *next = dlsym(RTLD_NEXT, "fopen");
    return next(filename, modes);
}

EXPORTED FILE *fopen64(const char *filename, const char *modes) __attribute__((alias("fopen")));

// For debuginfod, libcurl gives GnuTLS only the folder /etc/ssl/certs, which a host may lack.
EXPORTED int gnutls_certificate_set_x509_trust_dir(void *credentials, const char *folder,
                                                   int format);
int gnutls_certificate_set_x509_trust_dir(void *credentials, const char *folder, int format)
{
    (void)folder;
    int (*trust_file)(void *, const char *, int) =
        dlsym(dlopen("libgnutls.so.30", RTLD_NOW), "gnutls_certificate_set_x509_trust_file");
    return trust_file(credentials, trust_stores[0], format);
}
