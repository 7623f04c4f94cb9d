#include "symbol/split_search.h"

#include <dwarf.h>

#include "base/file.h"
#include "base/text.h"

// A package has no ID of its own, so each that is offered is kept: those of other builds too.
#define MAX_PACKAGES 8

void split_search_free(struct split_search *search)
{
    VEC_FOREACH (package, &search->packages)
        split_file_free(*package);
    vec_free(&search->packages);
}

void split_search_release_pages(const struct split_search *search)
{
    VEC_FOREACH (package, &search->packages)
        split_file_release_pages(*package);
}

bool split_is_skeleton(Dwarf_Die *root)
{
    return dwarf_hasattr(root, DW_AT_dwo_name) || dwarf_hasattr(root, DW_AT_GNU_dwo_name);
}

// Returns NULL once the source has no more that can be read, or `*left` runs out.
static struct split_file *open_next(struct split_search *search, struct debug_query *query,
                                    int *left)
{
    const struct debug_source *source = search->source;
    struct split_file *file = NULL;
    while (!file && source->open && (*left)-- > 0) {
        AUTO_CLOSE int fd = source->open(source->context, query);
        if (fd < 0)
            break;
        enum debug_notice problem;
        if (!(file = split_file_open(fd, &problem)))
            search->problem = problem;
    }
    return file;
}

static struct dwarf_unit *read_from_packages(struct split_search *search, struct skeleton *skeleton)
{
    if (!search->has_sought_packages) {
        search->has_sought_packages = true;
        struct debug_query query = {.kind = DEBUG_PACKAGE};
        int left = MAX_PACKAGES;
        for (struct split_file *package; (package = open_next(search, &query, &left));)
            vec_push(&search->packages, package);
    }
    struct dwarf_unit *unit = NULL;
    for (size_t i = 0; !unit && i < search->packages.count; i++)
        unit = split_file_read_unit(search->packages.items[i], skeleton);
    return unit;
}

static const char *text_of(Dwarf_Die *root, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(root, name, &attribute));
}

static struct dwarf_unit *read_from_own_file(struct split_search *search, struct skeleton *skeleton)
{
    Dwarf_Die *root = &skeleton->root;
    struct debug_query query = {.kind = DEBUG_SPLIT};
    text_copy(query.link, sizeof(query.link),
              text_of(root, DW_AT_dwo_name) ?: text_of(root, DW_AT_GNU_dwo_name) ?: "");
    text_copy(query.build_directory, sizeof(query.build_directory),
              text_of(root, DW_AT_comp_dir) ?: "");
    struct dwarf_unit *unit = NULL;
    int left = MAX_DEBUG_CANDIDATES;
    for (struct split_file *file; !unit && (file = open_next(search, &query, &left));) {
        unit = split_file_read_unit(file, skeleton);
        split_file_free(file);
    }
    return unit;
}

struct dwarf_unit *split_search_read_unit(struct split_search *search, struct skeleton *skeleton)
{
    search->problem = NOTICE_NO_SPLIT_UNIT;
    // Asked for the unit's other half, libdw would open whatever lies at the path that it names.
    if (dwarf_cu_info(skeleton->root.cu, NULL, NULL, NULL, NULL, &skeleton->id, NULL, NULL) != 0)
        return NULL;
    return read_from_packages(search, skeleton) ?: read_from_own_file(search, skeleton);
}
