#include "symbol/bpf_info.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "base/alloc.h"
#include "base/capability.h"
#include "base/file.h"
#include "base/text.h"

static int access_error(struct error *error, int code)
{
    int result = error_sys(error, code, "cannot list BPF programs");
    if (code == EPERM)
        error_cure(error, "run as root, or grant CAP_SYS_ADMIN");
    return result;
}

int bpf_info_next_id(uint32_t *id, struct error *error)
{
    ADMIN_SCOPE;
    return bpf_prog_get_next_id(*id, id) < 0 ? access_error(error, errno) : 0;
}

static int query(int fd, struct bpf_prog_info *fields)
{
    uint32_t size = sizeof(*fields);
    return bpf_obj_get_info_by_fd(fd, fields, &size) < 0 ? -errno : 0;
}

// Each array, with the field that counts it and the part that it belongs to.
#define ARRAYS(ROW)                                                                                \
    ROW(map_ids, nr_map_ids, BPF_INFO_MAPS)                                                        \
    ROW(jited_ksyms, nr_jited_ksyms, BPF_INFO_RANGES)                                              \
    ROW(jited_func_lens, nr_jited_func_lens, BPF_INFO_RANGES)                                      \
    ROW(prog_tags, nr_prog_tags, BPF_INFO_RANGES)                                                  \
    ROW(func_info, nr_func_info, BPF_INFO_FUNCTIONS)                                               \
    ROW(line_info, nr_line_info, BPF_INFO_LINES)                                                   \
    ROW(jited_line_info, nr_jited_line_info, BPF_INFO_LINES)                                       \
    ROW(jited_prog_insns, jited_prog_len, BPF_INFO_INSTRUCTIONS)                                   \
    ROW(xlated_prog_insns, xlated_prog_len, BPF_INFO_INSTRUCTIONS)

static int read_arrays(int fd, unsigned parts, struct bpf_info *info)
{
    struct bpf_prog_info request;
    memset(&request, 0, sizeof(request)); // the kernel checks padding too
    request.func_info_rec_size = sizeof(*info->func_info);
    request.line_info_rec_size = sizeof(*info->line_info);
    request.jited_line_info_rec_size = sizeof(*info->jited_line_info);

#define REQUEST(array, count, part)                                                                \
    if ((parts & (part)) && info->fields.count) {                                                  \
        info->array = xcalloc(info->fields.count, sizeof(*info->array));                           \
        request.array = (uintptr_t)info->array;                                                    \
        request.count = info->fields.count;                                                        \
    }
    ARRAYS(REQUEST)

    int result = query(fd, &request);

#define DROP_IF_WITHHELD(array, count, part)                                                       \
    if (!request.array)                                                                            \
        free(TAKE_PTR(info->array));
    ARRAYS(DROP_IF_WITHHELD)
    return result;
}

int bpf_info_read(uint32_t id, unsigned parts, struct bpf_info *info, struct error *error)
{
    memset(info, 0, sizeof(*info));
    ADMIN_SCOPE;
    AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
    if (fd < 0 && errno == ENOENT)
        return error_set(error, ENOENT, "no BPF program has the ID %u", id);
    if (fd < 0)
        return access_error(error, errno);

    int result = query(fd, &info->fields);
    if (result == 0 && parts)
        result = read_arrays(fd, parts, info);
    if (result < 0) {
        bpf_info_free(info);
        return error_sys(error, -result, "cannot read BPF program %u", id);
    }
    if (info->fields.btf_id && (info->func_info || info->line_info))
        info->btf = btf__load_from_kernel_by_id(info->fields.btf_id);
    return 0;
}

void bpf_info_free(struct bpf_info *info)
{
#define FREE(array, count, part) free(TAKE_PTR(info->array));
    ARRAYS(FREE)
    btf__free(TAKE_PTR(info->btf));
}

const char *bpf_info_string(const struct bpf_info *info, uint32_t offset)
{
    return (info->btf ? btf__name_by_offset(info->btf, offset) : NULL) ?: "";
}

const char *bpf_info_function_name(const struct bpf_info *info, uint32_t index)
{
    if (!info->btf || !info->func_info || index >= info->fields.nr_func_info)
        return "";
    const struct btf_type *type = btf__type_by_id(info->btf, info->func_info[index].type_id);
    return type ? bpf_info_string(info, type->name_off) : "";
}

const char *bpf_info_name(const struct bpf_info *info)
{
    const char *given = info->fields.name, *whole = bpf_info_function_name(info, 0);
    bool may_be_cut = !*given || strlen(given) == BPF_OBJ_NAME_LEN - 1;
    return may_be_cut && text_after(whole, given) ? whole : given;
}

char *bpf_info_symbol(const struct bpf_info *info, uint32_t index)
{
    char tag[2 * BPF_TAG_SIZE + 1];
    bool has_own_tag = index > 0 && info->prog_tags && index < info->fields.nr_prog_tags;
    text_hex(tag, has_own_tag ? info->prog_tags[index] : info->fields.tag, BPF_TAG_SIZE);
    const char *name = bpf_info_function_name(info, index);
    if (!*name)
        name = info->fields.nr_jited_ksyms > 1 ? "F" : info->fields.name;
    return xasprintf("bpf_prog_%s%s%s", tag, *name ? "_" : "", name);
}
