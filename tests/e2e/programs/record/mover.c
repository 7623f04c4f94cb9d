// A library that moves the code around an address, in the ways that real programs do.
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096ul
#define HUGE_PAGE (2ul << 20)
#define RW (PROT_READ | PROT_WRITE)
#define RX (PROT_READ | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

struct order {
    const char *way, *extent;
    uintptr_t address;
    const void *other_code; // to put at the address, or NULL
    size_t other_size;
};

static void *map(uintptr_t address, size_t size, int protection, int flags, int fd)
{
    void *memory =
        mmap((void *)address, size, protection, flags | (address ? MAP_FIXED : 0), fd, 0);
    if (memory == MAP_FAILED)
        abort();
    return memory;
}

static void place(const char *way, uintptr_t start, char *copy, size_t size, int protection)
{
    if (strcmp(way, "mremap") == 0) {
        mprotect(copy, size, protection);
        if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
            abort();
    } else if (strcmp(way, "memfd") == 0 || strcmp(way, "file") == 0) {
        int fd = *way == 'm' ? memfd_create("text", 0) : open("text", O_RDWR | O_CREAT, 0700);
        if (write(fd, copy, size) != (ssize_t)size)
            abort();
        map(start, size, protection, MAP_PRIVATE, fd);
    } else if (strcmp(way, "writable") == 0) {
        memcpy(map(start, size, RW | RX, ANONYMOUS, -1), copy, size);
    } else {
        int flags = strcmp(way, "shared") == 0    ? MAP_SHARED | MAP_ANONYMOUS
                    : strcmp(way, "hugetlb") == 0 ? ANONYMOUS | MAP_HUGETLB
                                                  : ANONYMOUS;
        memcpy(map(start, size, RW, flags, -1), copy, size);
        mprotect((void *)start, size, protection);
    }
}

static void move_segment(const struct order *order, uintptr_t from, uintptr_t to, int protection)
{
    uintptr_t start = from & -PAGE, end = (to + PAGE - 1) & -PAGE;
    if (strcmp(order->extent, "middle") == 0) {
        start = from = (from + HUGE_PAGE - 1) & -HUGE_PAGE;
        end = to = to & -HUGE_PAGE;
    }
    char *copy = map(0, end - start, RW, ANONYMOUS, -1);
    if (order->other_code)
        memcpy(copy + (order->address - start), order->other_code, order->other_size);
    else
        memcpy(copy + (from - start), (void *)from, to - from);
    place(order->way, start, copy, end - start, protection);
}

static bool holds(const struct dl_phdr_info *file, int segment, uintptr_t address)
{
    const ElfW(Phdr) *header = &file->dlpi_phdr[segment];
    return header->p_type == PT_LOAD &&
           address - file->dlpi_addr - header->p_vaddr < header->p_memsz;
}

static int visit(struct dl_phdr_info *file, size_t size, void *context)
{
    const struct order *order = context;
    bool is_wanted = false;
    for (int i = 0; i < file->dlpi_phnum; i++)
        is_wanted |= holds(file, i, order->address);
    for (int i = 0; is_wanted && i < file->dlpi_phnum; i++) {
        ElfW(Phdr) header = file->dlpi_phdr[i];
        uintptr_t from = file->dlpi_addr + header.p_vaddr;
        if (holds(file, i, order->address))
            move_segment(order, from, from + header.p_memsz, RX);
        else if (header.p_type == PT_LOAD && strcmp(order->extent, "everything") == 0)
            move_segment(order, from, from + header.p_memsz, RW);
    }
    return is_wanted;
}

void move_code(const char *way, const char *extent, void *address, const void *other_code,
               size_t other_size)
{
    struct order order = {way, extent, (uintptr_t)address, other_code, other_size};
    dl_iterate_phdr(visit, &order);
}
