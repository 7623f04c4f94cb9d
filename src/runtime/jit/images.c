#include "runtime/jit/images.h"

#include <xxhash.h>

#include "base/random.h"
#include "base/u64map.h"

// Bytes are needed only to find a rule that is not cached, and can be read again.
#define MAX_KEPT_BYTES (4 * MIB)
// Reading and hashing this much takes about a twentieth of a CPU.
#define BYTES_PER_SECOND (128 * MIB)
#define MAX_DEBT (2 * SECOND)
// Even a question that is refused has cost a file.
#define REST_AFTER_REFUSAL (100 * MILLISECOND)

struct images {
    struct image_host host;
    struct u64map by_hash;
    VEC(struct image *) with_bytes; // the oldest first
    VEC(struct image *) released;   // a question may still hold them
    size_t kept_bytes;
    struct debt copying;
    uint64_t salt; // so that no process can aim at another's hash
};

struct image_headers {
    Elf64_Ehdr file;
    Elf64_Phdr code;
    Elf64_Shdr sections[3];
    char names[sizeof(".eh_frame") + 1];
};

// The workers take the word size from the machine, so this class serves 32-bit code too.
void image_lay_out(struct buffer *bytes, const struct image_layout *layout)
{
    uint64_t code_end = layout->code_offset + layout->code_size;
    bytes->size = 0;
    struct image_headers *headers = buffer_extend(bytes, code_end + layout->eh_frame_size);
    memset(bytes->data, 0, bytes->size);
    headers->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = layout->arch->machine,
        .e_version = EV_CURRENT,
        .e_phoff = offsetof(struct image_headers, code),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 1,
    };
    // Being writable tells it from a compiler's code.
    headers->code = (Elf64_Phdr){.p_type = PT_LOAD,
                                 .p_flags = PF_R | PF_W | PF_X,
                                 .p_offset = layout->code_offset,
                                 .p_vaddr = layout->code_address,
                                 .p_filesz = layout->code_size,
                                 .p_memsz = layout->code_size};
    if (!layout->eh_frame_size)
        return;
    headers->file.e_shoff = offsetof(struct image_headers, sections);
    headers->file.e_shentsize = sizeof(Elf64_Shdr);
    headers->file.e_shnum = ARRAY_SIZE(headers->sections);
    headers->file.e_shstrndx = 1;
    headers->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                        .sh_offset = offsetof(struct image_headers, names),
                                        .sh_size = sizeof(headers->names)};
    headers->sections[2] = (Elf64_Shdr){.sh_name = 1,
                                        .sh_type = SHT_PROGBITS,
                                        .sh_addr = layout->eh_frame_address,
                                        .sh_offset = code_end,
                                        .sh_size = layout->eh_frame_size};
    memcpy(headers->names, "\0.eh_frame", sizeof(headers->names));
}

struct images *images_new(const struct image_host *host)
{
    struct images *images = NEW(struct images);
    *images = (struct images){.host = *host, .salt = random_u64()};
    return images;
}

static void free_image(struct image *image)
{
    buffer_free(&image->object.listing);
    free(image);
}

void images_free(struct images *images)
{
    if (!images)
        return;
    VEC_FOREACH (image, &images->released)
        free_image(*image);
    vec_free(&images->released);
    vec_free(&images->with_bytes);
    u64map_free(&images->by_hash);
    free(images);
}

bool images_afford(struct images *images, size_t size, uint64_t now)
{
    if (debt_exceeds(&images->copying, MAX_DEBT, now))
        return false;
    debt_add(&images->copying, size * SECOND / BYTES_PER_SECOND, now);
    return true;
}

static void drop_bytes(struct images *images, struct image *image)
{
    for (size_t i = 0; image->bytes.size; i++) {
        if (images->with_bytes.items[i] == image) {
            vec_splice(&images->with_bytes, i, 1, NULL, 0);
            images->kept_bytes -= image->bytes.size;
            buffer_free(&image->bytes);
        }
    }
}

static void free_released(struct images *images)
{
    size_t kept = 0;
    VEC_FOREACH (image, &images->released) {
        if ((*image)->object.users) {
            images->released.items[kept++] = *image;
        } else {
            images->host.forget(images->host.context, (*image)->object.id);
            free_image(*image);
        }
    }
    images->released.count = kept;
}

struct image *images_add(struct images *images, struct buffer *bytes)
{
    free_released(images);
    uint64_t hash = XXH3_64bits_withSeed(bytes->data, bytes->size, images->salt);
    struct image *image = u64map_get(&images->by_hash, hash);
    if (!image) {
        image = NEW(struct image);
        image->hash = hash;
        image->object.id = object_cache_take_id(images->host.objects);
        image->object.was_examined = true;
        u64map_put(&images->by_hash, hash, image);
    }
    image->holders++;
    if (image->bytes.size) {
        buffer_free(bytes);
        return image;
    }
    while (images->with_bytes.count && images->kept_bytes + bytes->size > MAX_KEPT_BYTES)
        drop_bytes(images, images->with_bytes.items[0]);
    image->bytes = *bytes;
    *bytes = (struct buffer){0};
    images->kept_bytes += image->bytes.size;
    vec_push(&images->with_bytes, image);
    return image;
}

void images_release(struct images *images, struct image *image)
{
    if (!image || --image->holders)
        return;
    drop_bytes(images, image);
    u64map_remove(&images->by_hash, image->hash);
    vec_push(&images->released, image);
}

// An image has a descriptor only while a walk waits for an answer about it.
static bool open_image(struct image *image, uid_t user)
{
    if (!image->askers && image->bytes.size) {
        image->object.file = open_file_from_bytes(image->bytes.data, image->bytes.size);
        if (image->object.file)
            image->object.file->owner = user;
    }
    image->askers += image->object.file != NULL;
    return image->object.file;
}

static void close_image(struct image *image)
{
    if (!--image->askers)
        open_file_unref(TAKE_PTR(image->object.file));
}

struct cached_rule images_find_rule(struct images *images, struct image *image, uint64_t offset,
                                    uid_t user)
{
    const struct image_host *host = &images->host;
    struct cached_rule found = host->cached_rule(host->context, &image->object, offset);
    if (found.rule || clock_monotonic() < image->resting_until || !open_image(image, user))
        return found;
    if (!host->ask_for_rule(host->context, &image->object, offset))
        image->resting_until = clock_monotonic() + REST_AFTER_REFUSAL;
    close_image(image);
    return host->cached_rule(host->context, &image->object, offset);
}

bool images_list(struct images *images, struct image *image, uid_t user)
{
    if (!image->object.is_bundle) {
        image->object.is_bundle = true;
        image->object.was_examined = false;
    }
    if (!image->object.was_examined && open_image(image, user)) {
        images->host.ask_for_listing(images->host.context, &image->object);
        close_image(image);
    }
    return image->object.was_examined;
}
