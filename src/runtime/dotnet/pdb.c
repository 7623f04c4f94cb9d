#include "runtime/dotnet/pdb.h"

#include <limits.h>

// Rows can share their blobs, so a small PDB could otherwise grow without bound. This is enough for
// about half a million statements.
#define MAX_KEPT_SIZE (4 * MIB)
#define MAX_DOCUMENTS 65536
#define MAX_PATH_PARTS 64
#define MAX_METHOD_LINES 16384

struct method_lines {
    uint32_t document, end; // its points end here, and begin at the end of the last method's
};

struct pdb {
    VEC(struct method_lines) methods;
    VEC(uint8_t) points;
    VEC(uint32_t) documents; // offsets in `paths`
    VEC(char) paths;
};

size_t pdb_memory(const struct pdb *pdb)
{
    return sizeof(*pdb) + pdb->methods.count * sizeof(*pdb->methods.items) + pdb->points.count +
           pdb->documents.count * sizeof(*pdb->documents.items) + pdb->paths.count;
}

void pdb_free(struct pdb *pdb)
{
    if (!pdb)
        return;
    vec_free(&pdb->methods);
    vec_free(&pdb->points);
    vec_free(&pdb->documents);
    vec_free(&pdb->paths);
    free(pdb);
}
DEFINE_CLEANUP(struct pdb *, pdb_free)

static bool add_document(struct pdb *pdb, const struct metadata *metadata,
                         const struct medium *medium, uint32_t name)
{
    size_t start = pdb->paths.count;
    vec_push(&pdb->documents, start);
    struct reader parts = metadata_blob(metadata, medium, name);
    char separator = (char)reader_u8(&parts);
    for (size_t i = 0; reader_left(&parts) && i < MAX_PATH_PARTS; i++) {
        struct reader part = metadata_blob(metadata, medium, metadata_unsigned(&parts));
        if (part.failed || pdb->paths.count - start + part.size >= PATH_MAX)
            return false;
        if (i && separator)
            vec_push(&pdb->paths, separator);
        vec_append(&pdb->paths, part.data, part.size);
    }
    vec_push(&pdb->paths, '\0');
    return pdb_memory(pdb) <= MAX_KEPT_SIZE;
}

static bool add_method(struct pdb *pdb, uint32_t document, struct reader points)
{
    if (points.failed || pdb_memory(pdb) + points.size > MAX_KEPT_SIZE)
        return false;
    vec_append(&pdb->points, points.data, points.size);
    vec_push(&pdb->methods, {document, pdb->points.count});
    return true;
}

struct pdb *pdb_parse(struct reader bytes, const uint8_t id[PDB_ID_SIZE])
{
    struct medium medium = {.bytes = bytes};
    struct metadata metadata;
    if (!metadata_open(&metadata, &medium, 0) || metadata.rows[TABLE_DOCUMENT] > MAX_DOCUMENTS)
        return NULL;
    struct reader header = reader_at(&bytes, metadata.pdb.start);
    const void *own_id = reader_bytes(&header, PDB_ID_SIZE);
    if (!own_id || memcmp(own_id, id, PDB_ID_SIZE) != 0)
        return NULL;
    CLEANUP(pdb_freep) struct pdb *pdb = NEW(struct pdb);
    uint32_t row[MAX_COLUMNS];
    for (uint32_t i = 1; metadata_row(&metadata, &medium, TABLE_DOCUMENT, i, row); i++) {
        if (!add_document(pdb, &metadata, &medium, row[DOCUMENT_NAME]))
            return NULL;
    }
    for (uint32_t i = 1; metadata_row(&metadata, &medium, TABLE_METHOD_LINES, i, row); i++) {
        if (!add_method(pdb, row[LINES_DOCUMENT],
                        metadata_blob(&metadata, &medium, row[LINES_POINTS])))
            return NULL;
    }
    vec_shrink(&pdb->methods);
    vec_shrink(&pdb->points);
    vec_shrink(&pdb->paths);
    return TAKE_PTR(pdb);
}

// A function has one file, so code from any other than its first has no line.
static void decode_points(struct reader points, uint32_t *file, line_list *lines)
{
    metadata_unsigned(&points);
    uint32_t document = *file ?: metadata_unsigned(&points), offset = 0, line = 0;
    *file = document;
    for (bool is_first = true; reader_left(&points) && lines->count < MAX_METHOD_LINES;
         is_first = false) {
        uint32_t step = metadata_unsigned(&points);
        if (!step && !is_first) {
            document = metadata_unsigned(&points);
            continue;
        }
        offset += step;
        uint32_t height = metadata_unsigned(&points), width = metadata_unsigned(&points);
        // As in the runtime's stack traces, hidden code keeps the line before it.
        if (!height && !width)
            continue;
        line += line ? (uint32_t)metadata_signed(&points) : metadata_unsigned(&points);
        metadata_unsigned(&points);
        if (!points.failed)
            vec_push(lines, {offset, document == *file ? line : 0});
    }
}

const char *pdb_find_lines(const struct pdb *pdb, uint32_t method, line_list *lines)
{
    if (!method || method > pdb->methods.count)
        return NULL;
    const struct method_lines *found = &pdb->methods.items[method - 1];
    uint32_t start = method > 1 ? found[-1].end : 0, file = found->document;
    if (start == found->end)
        return NULL;
    decode_points(reader_of(pdb->points.items + start, found->end - start), &file, lines);
    return file && file <= pdb->documents.count ? pdb->paths.items + pdb->documents.items[file - 1]
                                                : NULL;
}
