#include "recorder/cuts.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/buffer.h"
#include "base/text.h"
#include "recorder/jit_makers.h"

// A cure is NULL where the user can do nothing.
static const struct {
    const char *cause, *cure;
} texts[CUT_CAUSE_COUNT] = {
    [CUT_MAPPINGS_MISSED] = {"the process was gone or had changed before profd knew its mappings",
                             NULL},
    [CUT_STRAY_ADDRESS] = {"the stack leads to an address in no known code", NULL},
    [CUT_FILE_GONE] = {"the file was gone or changed before profd could open it, or would not open",
                       NULL},
    [CUT_FILE_SET_ASIDE] = {"the file crashed its parser or held it up", "profd will try it again"},
    [CUT_FILE_PUT_OFF] = {"reading the file was put off, as it was changing or its cgroup had used "
                          "up its time for that",
                          NULL},
    [CUT_NO_TABLES] = {"no unwind tables, and the machine code does not settle the caller",
                       "build it with -fasynchronous-unwind-tables, or give its assembly .cfi "
                       "directives"},
    [CUT_BAD_TABLES] = {"its unwind tables cannot be followed there, or lead nowhere",
                        "check the .cfi directives of the stack's outermost function"},
    [CUT_JIT_CODE] = {"no unwind tables, and the machine code does not settle the caller",
                      "have the JIT keep frame pointers"},
    [CUT_RUNTIME_FRAME] =
        {"the runtime's own data did not settle the caller, as in a frame that is "
         "half built or a process that is gone",
         NULL},
    [CUT_ARCHITECTURE] = {"profd cannot unwind programs of its architecture", NULL},
    [CUT_OUTSIDE_COPY] = {"the caller lies outside the part of the stack that is copied",
                          "with -fno-omit-frame-pointer, profd gets 2,048 frames further"},
    [CUT_INTERPRETER] = {"the interpreter's frames were too many, or changed while they were read",
                         NULL},
    [CUT_PAGE_ABSENT] = {"a page of the stack was swapped out or being moved", NULL},
    [CUT_USER_DEPTH] = {"the stack has more frames than profd keeps", NULL},
    [CUT_KERNEL_DEPTH] = {"the kernel's part of the stack has too many frames",
                          "if kernel.perf_event_max_stack is below 127, raise it"},
    [CUT_OVERDUE] = {"the sample could wait no longer for unwind rules, a file or memory",
                     "lower the frequency"},
};

void cut_sites_add(struct cut_sites *sites, enum profile_kind kind, const struct cut *cut)
{
    uint64_t numbers[] = {kind, cut->cause, cut->is_in_jit_code, (uintptr_t)cut->jit,
                          (uintptr_t)cut->detail};
    uint64_t key =
        XXH3_64bits_withSeed(cut->name, strlen(cut->name), XXH3_64bits(numbers, sizeof(numbers)));
    struct cut_site *least = sites->items;
    for (struct cut_site *site = sites->items; site < sites->items + sites->count; site++) {
        if (site->key == key) {
            site->samples++;
            site->rank++;
            return;
        }
        least = site->rank < least->rank ? site : least;
    }
    // With the rank that it inherits, a newcomer outlasts the next rare cuts.
    struct cut_site *site = sites->count < MAX_CUT_SITES ? &sites->items[sites->count++] : least;
    *site = (struct cut_site){
        .cut = *cut, .kind = kind, .key = key, .samples = 1, .rank = site->rank + 1};
}

static int compare_samples(const void *a, const void *b)
{
    return COMPARE(((const struct cut_site *)b)->samples, ((const struct cut_site *)a)->samples);
}

void cut_sites_sort(struct cut_sites *sites)
{
    qsort(sites->items, sites->count, sizeof(*sites->items), compare_samples);
}

char *cut_site_describe(const struct cut_site *site)
{
    const struct cut *cut = &site->cut;
    const char *cause = cut->detail ?: texts[cut->cause].cause, *cure = texts[cut->cause].cure;
    if (cut->jit && cut->cause == CUT_JIT_CODE) {
        cause = cut->jit->obstacle ?: cause;
        cure = cut->jit->cure;
    } else if (cut->is_in_jit_code && cut->cause != CUT_JIT_CODE) {
        cure = NULL; // the others are for compiled code
    }
    struct buffer line = {0};
    AUTO_FREE char *name = text_printable(cut->name);
    buffer_printf(&line, "%" PRIu64 " truncated in %s%s", site->samples,
                  cut->is_in_jit_code ? "JIT code of " : "", name);
    if (cut->jit)
        buffer_printf(&line, " (%s)", cut->jit->name);
    buffer_printf(&line, ": %s%s%s", cause, cure ? "; " : "", cure ?: "");
    return buffer_take(&line);
}
