#include "unit.h"

#include <fcntl.h>
#include <profd/profd.h>
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"
#include "object/elf_file.h"
#include "scratch.h"

#define PAGE ((size_t)getpagesize())

DEFINE_CLEANUP(struct profd_normalizer *, profd_normalizer_free)
DEFINE_CLEANUP(struct profd_symbolizer *, profd_symbolizer_free)
DEFINE_CLEANUP(struct profd_batch *, profd_batch_free)
#define AUTO_NORMALIZER CLEANUP(profd_normalizer_freep) struct profd_normalizer *
#define AUTO_SYMBOLIZER CLEANUP(profd_symbolizer_freep) struct profd_symbolizer *
#define AUTO_BATCH CLEANUP(profd_batch_freep) struct profd_batch *

enum option {
    CACHE_VMAS = 1,
    BUILD_IDS = 2,
    CACHE_BUILD_IDS = 4,
    QUERY = 8
};

#define FOR_ALL_OPTIONS(options)                                                                   \
    for (int(options) = 0; (options) < (profd_procmap_query_supported() ? 16 : 8); (options)++)

static struct profd_normalizer *normalizer_with(int options)
{
    struct profd_normalizer_opts opts = {
        .size = sizeof(opts),
        .use_procmap_query = options & QUERY,
        .cache_vmas = options & CACHE_VMAS,
        .build_ids = options & BUILD_IDS,
        .cache_build_ids = options & CACHE_BUILD_IDS,
    };
    struct profd_normalizer *normalizer;
    assert_int_equal(profd_normalizer_new(&opts, &normalizer), 0);
    return normalizer;
}

static struct profd_batch *normalize_one(struct profd_normalizer *normalizer, pid_t pid,
                                         uint64_t address)
{
    struct profd_batch *batch;
    assert_int_equal(profd_normalize(normalizer, pid, &address, 1, &batch), 0);
    return batch;
}

// An ELF file of two pages whose build ID is `size` bytes of `fill`, in a note at `note_offset`.
static void write_elf(int fd, uint8_t fill, uint32_t size, uint32_t note_offset)
{
    struct {
        Elf32_Nhdr header;
        char name[4];
        uint8_t id[32];
    } note = {{4, size, NT_GNU_BUILD_ID}, "GNU", {0}};
    memset(note.id, fill, sizeof(note.id));
    struct {
        Elf32_Ehdr header;
        Elf32_Phdr segment;
    } start = {
        {.e_ident = ELFMAG "\1\1\1", .e_type = ET_DYN, .e_phoff = sizeof(Elf32_Ehdr), .e_phnum = 1},
        {.p_type = PT_NOTE, .p_offset = note_offset, .p_filesz = 16 + size, .p_align = 4},
    };
    assert_int_equal(ftruncate(fd, 2 * PAGE), 0);
    assert_int_equal(pwrite(fd, &start, sizeof(start), 0), sizeof(start));
    assert_int_equal(pwrite(fd, &note, sizeof(note), note_offset), sizeof(note));
}

static uint64_t map_page(int fd, uint64_t at, size_t offset)
{
    int flags = MAP_PRIVATE | (at ? MAP_FIXED : 0) | (fd < 0 ? MAP_ANONYMOUS : 0);
    void *page = mmap((void *)at, PAGE, PROT_READ, flags, fd, offset);
    assert_ptr_not_equal(page, MAP_FAILED);
    return (uintptr_t)page;
}

static void every_set_of_options_gives_the_same_answer(UNUSED void **state)
{
    char path[] = "/tmp/profd library\n XXXXXX";
    AUTO_CLOSE int fd = mkstemp(path);
    write_elf(fd, 0xab, 4, 512);
    uint64_t mapped = map_page(fd, 0, PAGE);
    const uint64_t addresses[] = {
        mapped + 7, UINT64_MAX, map_page(-1, 0, 0), 0, getauxval(AT_SYSINFO_EHDR) + 9, mapped,
    };
    FOR_ALL_OPTIONS(options)
    {
        AUTO_NORMALIZER normalizer = normalizer_with(options);
        for (int round = 0; round < 2; round++) {
            AUTO_BATCH batch = NULL;
            assert_int_equal(profd_normalize(normalizer, 0, addresses, 6, &batch), 0);
            const struct profd_address *got = batch->addresses;
            assert_int_equal(batch->file_count, 2);
            assert_string_equal(got[0].file->path, path);
            assert_string_equal(got[0].file->build_id, options & BUILD_IDS ? "abababab" : "");
            assert_int_equal(got[0].offset, PAGE + 7);
            assert_int_equal(got[1].kind, PROFD_ADDRESS_UNMAPPED);
            assert_int_equal(got[2].kind, PROFD_ADDRESS_ANONYMOUS);
            assert_int_equal(got[3].kind, PROFD_ADDRESS_UNMAPPED);
            assert_string_equal(got[4].file->path, "[vdso]");
            assert_int_equal(got[4].offset, 9);
            assert_ptr_equal(got[5].file, got[0].file);
        }
    }
    unlink(path);
}

static void random_new_mappings_resolve_after_caching(UNUSED void **state)
{
    enum {
        PAGES = 200,
        BATCH = 20
    };
    AUTO_CLOSE int fd = memfd_create("pages", MFD_CLOEXEC);
    FOR_ALL_OPTIONS(options)
    {
        AUTO_NORMALIZER normalizer = normalizer_with(options);
        // The middle of a wide gap, which other mappings fill from its end.
        void *gap = mmap(NULL, GIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_int_equal(munmap(gap, GIB), 0);
        const uint64_t base = (uintptr_t)gap + GIB / 2;
        uint64_t offsets[PAGES] = {0}, seed = options + 1;
        for (int round = 0; round < 40; round++) {
            uint64_t addresses[BATCH];
            for (int i = 0; i < BATCH; i++) {
                size_t page = next_random(&seed) % PAGES;
                addresses[i] = base + page * PAGE + i;
                // Neighbours that continue each other merge into one mapping.
                if (!offsets[page] && next_random(&seed) % 3 == 0) {
                    offsets[page] = (page + 1 + next_random(&seed) % 2) * PAGE;
                    map_page(fd, base + page * PAGE, offsets[page]);
                }
            }
            AUTO_BATCH batch = NULL;
            assert_int_equal(profd_normalize(normalizer, 0, addresses, BATCH, &batch), 0);
            for (int i = 0; i < BATCH; i++) {
                uint64_t offset = offsets[(addresses[i] - base) / PAGE];
                assert_int_equal(batch->addresses[i].offset, offset ? offset + i : 0);
            }
        }
        munmap((void *)base, PAGES * PAGE);
    }
}

static void a_replaced_mapping_is_stale_only_until_it_is_forgotten(UNUSED void **state)
{
    FOR_ALL_OPTIONS(options)
    {
        char path[] = "/tmp/profd-library-XXXXXX";
        AUTO_CLOSE int fd = mkstemp(path);
        AUTO_NORMALIZER normalizer = normalizer_with(options | BUILD_IDS);
        write_elf(fd, 0x11, 2, 512);
        uint64_t address = map_page(fd, 0, 0);
        AUTO_BATCH first = normalize_one(normalizer, 0, address);
        assert_string_equal(first->files[0]->build_id, "1111");

        write_elf(fd, 0x22, 2, 512);
        assert_int_equal(ftruncate(fd, 3 * PAGE), 0); // ctime may be too coarse to tell
        map_page(fd, address, PAGE);
        AUTO_BATCH second = normalize_one(normalizer, 0, address);
        assert_int_equal(second->addresses[0].offset, options & CACHE_VMAS ? 0 : PAGE);
        profd_normalizer_forget(normalizer, 0);
        AUTO_BATCH third = normalize_one(normalizer, 0, address);
        assert_int_equal(third->addresses[0].offset, PAGE);
        assert_string_equal(third->files[0]->build_id, "2222");
        unlink(path);
    }
}

static void build_ids_beyond_the_ioctl_come_from_the_file(UNUSED void **state)
{
    AUTO_CLOSE int odd = memfd_create("odd", MFD_CLOEXEC), empty = memfd_create("e", MFD_CLOEXEC);
    write_elf(odd, 0xcd, 32, PAGE + 512);
    FOR_ALL_OPTIONS(options)
    {
        AUTO_NORMALIZER normalizer = normalizer_with(options | BUILD_IDS);
        AUTO_BATCH without = normalize_one(normalizer, 0, map_page(empty, 0, 0));
        assert_string_equal(without->files[0]->build_id, "");
        AUTO_BATCH with = normalize_one(normalizer, 0, map_page(odd, 0, 0));
        // Only map_files leads to a memfd, and that needs privileges.
        assert_int_equal(strspn(with->files[0]->build_id, "cd"), geteuid() == 0 ? 64 : 0);
    }
}

static void older_and_newer_callers_both_work(UNUSED void **state)
{
    struct {
        struct profd_normalizer_opts opts;
        uint64_t future;
    } newer = {{.size = sizeof(newer)}, 0};
    struct profd_normalizer *normalizer;
    assert_int_equal(profd_normalizer_new(&newer.opts, &normalizer), 0);
    profd_normalizer_free(normalizer);
    newer.future = 1;
    assert_int_equal(profd_normalizer_new(&newer.opts, &normalizer), -EOPNOTSUPP);
    assert_null(normalizer);

    struct profd_normalizer_opts opts = {.size = sizeof(opts), .reserved[19] = 1};
    assert_int_equal(profd_normalizer_new(&opts, &normalizer), -EOPNOTSUPP);
    opts = (struct profd_normalizer_opts){.build_ids = true};
    assert_int_equal(profd_normalizer_new(&opts, &normalizer), -EINVAL);

    const struct profd_normalizer_opts zeroed = {0};
    const struct profd_normalizer_opts older = {
        .size = offsetof(struct profd_normalizer_opts, build_ids), .build_ids = true};
    const struct profd_normalizer_opts *all_off[] = {NULL, &zeroed, &older};
    for (size_t i = 0; i < ARRAY_SIZE(all_off); i++) {
        assert_int_equal(profd_normalizer_new(all_off[i], &normalizer), 0);
        AUTO_BATCH batch = normalize_one(normalizer, 0, (uintptr_t)normalize_one);
        profd_normalizer_free(normalizer);
        assert_string_equal(batch->files[0]->build_id, "");
    }
}

static void the_ioctl_is_used_only_where_it_is_supported(UNUSED void **state)
{
    AUTO_NORMALIZER normalizer = normalizer_with(QUERY);
    AUTO_BATCH batch = NULL;
    assert_int_equal(profd_normalize(normalizer, 0, &(uint64_t){1}, 1, &batch),
                     profd_procmap_query_supported() ? 0 : -EOPNOTSUPP);
}

static void *wait_for_ever(UNUSED void *argument)
{
    while (true)
        pause();
    return NULL;
}

static bool is_zombie(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/stat", pid);
    AUTO_BUFFER text = {0};
    return file_read_all(AT_FDCWD, path, MIB, &text) == 0 && strstr(text.data, ") Z ");
}

static void a_process_is_known_past_its_main_thread_and_named_past_its_end(UNUSED void **state)
{
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread;
        alarm(60);
        pthread_create(&thread, NULL, wait_for_ever, NULL);
        pthread_exit(NULL);
    }
    while (!is_zombie(child))
        usleep(1000);
    const uint64_t address = (uintptr_t)is_zombie;
    AUTO_BATCH batch = NULL;
    FOR_ALL_OPTIONS(options)
    {
        AUTO_NORMALIZER normalizer = normalizer_with(options);
        profd_batch_free(batch);
        batch = normalize_one(normalizer, child, address);
        assert_true(text_ends_with(batch->files[0]->path, "library_library"));
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);

    FOR_ALL_OPTIONS(options)
    {
        AUTO_NORMALIZER normalizer = normalizer_with(options);
        AUTO_BATCH none = NULL;
        assert_int_equal(profd_normalize(normalizer, child, &address, 1, &none), -ESRCH);
    }
    AUTO_SYMBOLIZER symbolizer = NULL;
    const struct profd_frame *frame;
    assert_int_equal(profd_symbolizer_new(NULL, &symbolizer), 0);
    assert_int_equal(profd_symbolize(symbolizer, &batch->addresses[0], &frame), 0);
    assert_string_equal(frame->name, "is_zombie");
    assert_int_equal(frame->line, 0);
}

static void stored_results_are_named_only_from_the_same_build(UNUSED void **state)
{
    AUTO_NORMALIZER normalizer = normalizer_with(BUILD_IDS);
    AUTO_BATCH batch = normalize_one(normalizer, 0, (uintptr_t)wait_for_ever);
    const char *path = batch->files[0]->path, *id = batch->files[0]->build_id;
    uint64_t offset = batch->addresses[0].offset;
    AUTO_FREE char *folder = xstrndup(path, text_basename(path) - path);
    struct profd_symbolizer_opts opts = {
        .size = sizeof(opts), .lines = true, .debug_dirs = (const char *[]){folder, NULL}};
    AUTO_SYMBOLIZER symbolizer = NULL;
    assert_int_equal(profd_symbolizer_new(&opts, &symbolizer), 0);

    const struct profd_frame *frame;
    const char *paths[] = {path, "/elsewhere/library_library"};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        assert_int_equal(profd_symbolize_file(symbolizer, paths[i], id, offset, &frame), 0);
        assert_string_equal(frame->name, "wait_for_ever");
        assert_true(text_ends_with(frame->source_file, "library_test.c"));
    }
    assert_int_equal(profd_symbolize_file(symbolizer, path, "1234", offset, &frame), -ESTALE);
    assert_int_equal(profd_symbolize_file(symbolizer, "/nothing", NULL, 0, &frame), -ENOENT);
    assert_int_equal(profd_symbolize_file(symbolizer, "/etc/passwd", NULL, 0, &frame), -ENOEXEC);
    assert_int_equal(profd_symbolize_file(symbolizer, path, NULL, 0, &frame), 0);
    assert_null(frame);
}

static void a_file_that_is_overwritten_between_calls_is_not_read(void **state)
{
    AUTO_NORMALIZER normalizer = normalizer_with(BUILD_IDS);
    AUTO_BATCH own = normalize_one(normalizer, 0, (uintptr_t)wait_for_ever);
    const char *id = own->files[0]->build_id;
    uint64_t offset = own->addresses[0].offset;
    AUTO_BUFFER bytes = {0};
    assert_int_equal(file_read_all(AT_FDCWD, own->files[0]->path, GIB, &bytes), 0);
    AUTO_FREE char *path = xasprintf("%s/copy", (char *)*state);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(fd_write_all(fd, bytes.data, bytes.size), 0);
    char *copy = mmap(NULL, bytes.size, PROT_READ, MAP_PRIVATE, fd, 0);
    AUTO_BATCH batch = normalize_one(normalizer, 0, (uintptr_t)copy + offset);
    munmap(copy, bytes.size);

    struct profd_symbolizer_opts opts = {
        .size = sizeof(opts), .lines = true, .debug_dirs = (const char *[]){*state, NULL}};
    AUTO_SYMBOLIZER by_address = NULL;
    AUTO_SYMBOLIZER by_id = NULL;
    assert_int_equal(profd_symbolizer_new(&opts, &by_address), 0);
    assert_int_equal(profd_symbolizer_new(&opts, &by_id), 0);
    const struct profd_frame *frame;
    assert_int_equal(profd_symbolize(by_address, &batch->addresses[0], &frame), 0);
    assert_string_equal(frame->name, "wait_for_ever");
    assert_int_equal(profd_symbolize_file(by_id, "/elsewhere/copy", id, offset, &frame), 0);

    assert_int_equal(ftruncate(fd, 0), 0);
    // Within one tick of the file system's clock it passes for the same file, which is no ELF.
    int result = profd_symbolize(by_address, &batch->addresses[0], &frame);
    assert_true(result == -ESTALE || result == -ENOEXEC);
    assert_int_equal(profd_symbolize_file(by_id, "/elsewhere/copy", id, offset, &frame), -ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_set_of_options_gives_the_same_answer),
        cmocka_unit_test(random_new_mappings_resolve_after_caching),
        cmocka_unit_test(a_replaced_mapping_is_stale_only_until_it_is_forgotten),
        cmocka_unit_test(build_ids_beyond_the_ioctl_come_from_the_file),
        cmocka_unit_test(older_and_newer_callers_both_work),
        cmocka_unit_test(the_ioctl_is_used_only_where_it_is_supported),
        cmocka_unit_test(a_process_is_known_past_its_main_thread_and_named_past_its_end),
        scratch_test(a_file_that_is_overwritten_between_calls_is_not_read),
        cmocka_unit_test(stored_results_are_named_only_from_the_same_build),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
