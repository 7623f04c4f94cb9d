#include "worker/sandboxed/kinds.h"

#include "base/text.h"

#define KINDS(ROW) ROW(heap) ROW(names) ROW(probe) ROW(unwind)

#define DECLARE(name) extern const struct worker_kind name##_worker;
#define POINT_AT(name) &name##_worker,
KINDS(DECLARE)
static const struct worker_kind *const kinds[] = {KINDS(POINT_AT) NULL};

const struct worker_kind *worker_kind_find(const char *name)
{
    const struct worker_kind *const *kind = kinds;
    while (*kind && !text_equal((*kind)->name, name))
        kind++;
    return *kind;
}
