#include "library/batch.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "process/vdso.h"

struct batch *batch_new(size_t count)
{
    struct batch *batch = xcalloc(1, sizeof(*batch) + count * sizeof(*batch->addresses));
    batch->public = (struct profd_batch){.count = count, .addresses = batch->addresses};
    return batch;
}

struct batch_file *batch_add_file(struct batch *batch, const struct mapped_file_request *request)
{
    const struct maps_entry *mapping = &request->mapping;
    size_t path_size = strlen(mapping->path) + 1;
    struct batch_file *file = xcalloc(1, sizeof(*file) + path_size);
    file->request = *request;
    file->request.mapping.path = memcpy(file->path, mapping->path, path_size);
    file->public = (struct profd_file){
        .path = file->path,
        .build_id = file->build_id.text,
        .inode = mapping->inode,
        .device_major = major(mapping->device),
        .device_minor = minor(mapping->device),
    };
    vec_push(&batch->files, &file->public);
    batch->public.files = (const struct profd_file *const *)batch->files.items;
    batch->public.file_count = batch->files.count;
    return file;
}

int batch_file_open(const struct batch_file *file, struct stat *status)
{
    if (!text_equal(file->path, VDSO_PATH))
        return mapped_file_open(&file->request, status);

    struct open_file *image = vdso_open(file->request.thread, &file->request.mapping);
    if (!image)
        return -ESRCH;
    *status = (struct stat){.st_ino = image->stamp.fingerprint, .st_size = image->stamp.size};
    int fd = fcntl(image->fd, F_DUPFD_CLOEXEC, 0), code = errno;
    open_file_unref(image);
    return fd < 0 ? -code : fd;
}

void profd_batch_free(struct profd_batch *public)
{
    struct batch *batch = (struct batch *)public;
    if (!batch)
        return;
    VEC_FOREACH (file, &batch->files)
        free(*file);
    vec_free(&batch->files);
    free(batch);
}
