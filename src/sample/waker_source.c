#include "sample/waker_source.h"

#include "event_types.h"

#include "waker.skel.h"

struct waker_source {
    struct source source;
    struct waker_bpf *skeleton;
};

// An interrupt has nothing to do with the task that it came upon.
static void adjust(const struct source *source, struct sample *sample)
{
    const struct waker_landmarks *landmarks =
        &((const struct waker_source *)source)->skeleton->bss->landmarks;
    if (!sample_is_of_waker(sample))
        return;
    source_hide_tracing_frames(sample, landmarks->wake_up);
    for (size_t i = 0; i < sample->kernel_depth; i++) {
        for (size_t j = 0; j < ARRAY_SIZE(landmarks->interrupt_entries); j++) {
            if (!code_range_holds(landmarks->interrupt_entries[j], sample->kernel_frames[i]))
                continue;
            sample->kernel_depth = i + 1;
            sample->is_of_interrupt = true;
        }
    }
}

static int attach(struct source *source, UNUSED const struct cpu_list *cpus, struct error *error)
{
    struct waker_bpf *skeleton = ((struct waker_source *)source)->skeleton;
    if (source_share_globals(skeleton->maps.bss, skeleton->bss, error) < 0)
        return -ENOMEM;
    source->order = &skeleton->bss->thinning_order;
    return ATTACH(capture_waker) ? 0 : error_sys(error, errno, "cannot attach to the scheduler");
}

static void detach(struct source *source)
{
    waker_bpf__detach(((struct waker_source *)source)->skeleton);
}

static void destroy(struct source *source)
{
    waker_bpf__destroy(((struct waker_source *)source)->skeleton);
    free(source);
}

struct source *waker_source_new(uint64_t rate, struct error *error)
{
    static const struct source_operations operations = {
        .attach = attach, .adjust = adjust, .detach = detach, .free = destroy};
    struct waker_bpf *skeleton = waker_bpf__open();
    if (!skeleton) {
        error_sys(error, errno, "cannot open the built-in BPF programs");
        return NULL;
    }
    struct waker_source *waker = NEW(struct waker_source);
    waker->skeleton = skeleton;
    waker->source =
        (struct source){.operations = &operations, .programs = skeleton->obj, .rate = rate};
    return &waker->source;
}
