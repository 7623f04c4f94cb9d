// Copies of what processes have generated, each an object that the unwind workers can be asked
// about. Equal copies are one image, so forked processes share their rules. The table is shared by
// all processes, and belongs to the thread that drains.
#pragma once

#include "base/buffer.h"
#include "object/object.h"
#include "unwind/arch.h"
#include "unwind/rule_cache.h"

// Each of these takes `context`. Those that ask suspend the walk.
struct image_host {
    struct object_cache *objects; // only gives ids
    struct cached_rule (*cached_rule)(void *context, const struct object *object, uint64_t offset);
    // Returns false if the workers will not answer for now.
    bool (*ask_for_rule)(void *context, struct object *object, uint64_t offset);
    // The answer is the object's `listing`.
    void (*ask_for_listing)(void *context, struct object *object);
    void (*forget)(void *context, uint64_t object_id);
    void *context;
};

struct image {
    struct object object;
    struct buffer bytes; // empty once newer images have needed the room; its rules stay
    uint64_t hash, resting_until;
    unsigned holders, askers;
};

// A stretch of code, and perhaps its unwind data, that is to become an ELF file.
struct image_layout {
    const struct arch *arch;
    uint64_t code_address, code_offset, code_size;
    uint64_t eh_frame_address, eh_frame_size; // it follows the code
};
// Leaves zeros for the code and the unwind data. `code_offset` must leave a KiB for the headers.
void image_lay_out(struct buffer *bytes, const struct image_layout *layout);

struct images;

struct images *images_new(const struct image_host *host);
// After their holders, and after the letters of all questions.
void images_free(struct images *images);
// Whether copying so many more bytes fits the rate that all processes share. If so, they count.
bool images_afford(struct images *images, size_t size, uint64_t now);

// Takes the bytes, and returns an image to release.
struct image *images_add(struct images *images, struct buffer *bytes);
// Accepts NULL.
void images_release(struct images *images, struct image *image);
// A NULL rule if none can be had, as for one that is not cached when the bytes are gone. The work
// is charged to `user`.
struct cached_rule images_find_rule(struct images *images, struct image *image, uint64_t offset,
                                    uid_t user);
// For a bundle (object/code_listing.h). False if no answer came; a damaged one has no listing.
bool images_list(struct images *images, struct image *image, uid_t user);
