// One version of a file that processes map, and the cache of them. What is learned from a file
// outlives its descriptor. The cache and its objects belong to one thread.
#pragma once

#include "base/buffer.h"
#include "base/pacing.h"
#include "object/context_facts.h"
#include "object/elf_file.h"
#include "object/go_heap_layout.h"
#include "object/open_file.h"

// Path, inode and build ID each fail alone as an identity.
struct object_identity {
    uint64_t device, inode;
    struct file_stamp stamp;
};

// What a worker found in the file.
struct object_facts {
    uint64_t entry_offset; // of the ELF entry point
    uint16_t machine;      // 0 if it is not an ELF file
    struct build_id build_id;
    struct go_heap_layout go_heap; // from the first table of the view RULE_VIEW_GO_FRAMES on
    struct context_facts context;  // once it was examined
};

struct object {
    uint64_t id; // never reused
    struct object_identity identity;
    struct open_file *file; // NULL while closed
    struct object_facts facts;
    bool has_facts;
    bool was_fresh;               // when it was last opened
    bool was_examined;            // for a language runtime
    struct symbol_match *runtime; // what was found then, or NULL; it is freed with the object
    bool said_unread_labels;
    bool is_bundle;           // as in object/code_listing.h
    struct buffer listing;    // what was found in a bundle; its maker frees it
    uint64_t ask_again_at;    // after a worker found it changed, or none could be started
    struct backoff set_aside; // it killed or hung a worker
    unsigned users;           // its holders count themselves here; without any it may be evicted
    uint64_t last_used;
};

static inline bool object_is_set_aside(const struct object *object)
{
    return object->set_aside.failures && clock_monotonic() < object->set_aside.until;
}

struct object_cache;
typedef VEC(uint64_t) object_ids;

struct object_cache *object_cache_new(void);
void object_cache_free(struct object_cache *cache);

struct object *object_cache_find(const struct object_cache *cache,
                                 const struct object_identity *identity);
// Finds or adds the object, and gives it the file unless it has one. Takes the reference.
struct object *object_cache_add(struct object_cache *cache, const struct object_identity *identity,
                                struct open_file *file, uint64_t now);
// For an object that is kept outside the cache.
uint64_t object_cache_take_id(struct object_cache *cache);
// Whether it was changed so lately that it may well be changed again, or deleted.
bool file_stamp_is_fresh(const struct file_stamp *stamp);
// Whether a file should be copied, because it is likely to be overwritten while it is needed.
// `pending` bytes are being copied already.
bool object_cache_wants_copy(const struct object_cache *cache, const struct file_stamp *stamp,
                             size_t pending);
// Closes idle files, so that profd pins no deleted file or mount, and modified ones. Evicts fresh
// files that are no longer run, and others past the bound. Their ids are added to `evicted`.
void object_cache_sweep(struct object_cache *cache, uint64_t now, object_ids *evicted);
size_t object_cache_count(const struct object_cache *cache);
size_t object_cache_open_count(const struct object_cache *cache);
