/* libprofd turns a process's addresses into (file, offset, build ID), and those into names.
 *
 * A function that can fail returns a negative errno. A normalizer or a symbolizer belongs to one
 * thread at a time; separate ones are independent. Nothing here prints, but if memory runs out the
 * library says so and aborts.
 *
 * An options struct starts with its own size, so that programs built against an older or a newer
 * header both work. Zero it, then set `size` and what you want; NULL means all off. Options that
 * this version does not know must be zero, or the call fails with -EOPNOTSUPP.
 *
 * The library allocates all other structs, and may add fields at the end of those that it hands
 * out one by one. */
#ifndef PROFD_PROFD_H
#define PROFD_PROFD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PROFD_API __attribute__((visibility("default")))

/* The version of the library that is running, such as "0.1.0". */
PROFD_API const char *profd_version(void);

/* Normalizing: quick, and needs the process to be alive. */

struct profd_normalizer;

struct profd_normalizer_opts {
    size_t size;
    /* Ask the kernel for single mappings with the PROCMAP_QUERY ioctl of Linux 6.11, instead of
     * reading all of /proc/PID/maps. Without the ioctl, profd_normalize gives -EOPNOTSUPP. */
    bool use_procmap_query;
    /* Keep mappings between calls. An address outside the kept ones is looked up afresh, but one
     * inside a mapping that was replaced gets the old answer until profd_normalizer_forget. */
    bool cache_vmas;
    /* Give build IDs. One that cannot be read is "", and never fails the call. */
    bool build_ids;
    /* Keep build IDs that were read from files between calls. Acts only with `build_ids`. */
    bool cache_build_ids;
    uint8_t reserved[20];
};

struct profd_file {
    /* As the process sees it, with " (deleted)" after a file that is; or "[vdso]". */
    const char *path;
    /* In lower-case hex; "" if there is none, or it was not asked for. */
    const char *build_id;
    /* As in /proc/PID/maps. */
    uint64_t inode;
    uint32_t device_major, device_minor;
};

enum profd_address_kind {
    PROFD_ADDRESS_UNMAPPED = 0,
    PROFD_ADDRESS_ANONYMOUS = 1, /* the heap, a stack, JIT code */
    PROFD_ADDRESS_FILE = 2,
};

struct profd_address {
    const struct profd_file *file; /* NULL unless `kind` is PROFD_ADDRESS_FILE */
    uint64_t offset;               /* in the file */
    uint32_t kind;                 /* enum profd_address_kind */
    uint32_t reserved;
};

struct profd_batch {
    size_t count;
    const struct profd_address *addresses; /* in the order that they were given */
    size_t file_count;
    const struct profd_file *const *files; /* each once */
};

/* 1 if the kernel has PROCMAP_QUERY, else 0. */
PROFD_API int profd_procmap_query_supported(void);

PROFD_API int profd_normalizer_new(const struct profd_normalizer_opts *opts,
                                   struct profd_normalizer **normalizer);
PROFD_API void profd_normalizer_free(struct profd_normalizer *normalizer);
/* Drops the mappings kept for a process. Call it after an exec, an exit or a dlclose. */
PROFD_API void profd_normalizer_forget(struct profd_normalizer *normalizer, pid_t pid);

/* Looks up addresses, in any order, of a process; `pid` 0 is the calling one. Subtract 1 from a
 * return address first. Gives -ESRCH if the process is gone, and -EACCES without the right to read
 * its memory. The batch may outlive the normalizer. */
PROFD_API int profd_normalize(struct profd_normalizer *normalizer, pid_t pid,
                              const uint64_t *addresses, size_t count, struct profd_batch **batch);
PROFD_API void profd_batch_free(struct profd_batch *batch);

/* Symbolizing: slower, and parses files in the calling process. */

struct profd_symbolizer;

struct profd_symbolizer_opts {
    size_t size;
    /* More places for separate debug files, ending with NULL. They are copied. */
    const char *const *debug_dirs;
    /* Give source files, lines and inlined calls too. */
    bool lines;
    /* Demangle C++ and Rust names. */
    bool demangle;
    uint8_t reserved[22];
};

struct profd_frame {
    const char *name;
    const char *system_name; /* as the file spells it */
    const char *source_file; /* "" if it is not known */
    uint32_t line, column;   /* 0 if they are not known */
    /* The function that this one is inlined into; NULL for the physical function. */
    const struct profd_frame *inlined_into;
};

PROFD_API int profd_symbolizer_new(const struct profd_symbolizer_opts *opts,
                                   struct profd_symbolizer **symbolizer);
PROFD_API void profd_symbolizer_free(struct profd_symbolizer *symbolizer);

/* Both give the innermost frame, which lasts until the symbolizer's next call, or NULL if the name
 * is not known. They fail if the file cannot be opened, with -ENOEXEC if it is not ELF, and with
 * -ESTALE if it is no longer the same one. */

/* For an address in a batch. The file is opened as the process sees it, even if it is deleted or in
 * a container; once the process is gone, by its path. */
PROFD_API int profd_symbolize(struct profd_symbolizer *symbolizer,
                              const struct profd_address *address,
                              const struct profd_frame **frame);
/* For a result that was stored or sent elsewhere. Unless `build_id` is NULL or "", the file must
 * have it, and is also looked for by it in `debug_dirs`. */
PROFD_API int profd_symbolize_file(struct profd_symbolizer *symbolizer, const char *path,
                                   const char *build_id, uint64_t offset,
                                   const struct profd_frame **frame);

#ifdef __cplusplus
}
#endif

#endif
