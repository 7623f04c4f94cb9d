#include "rules/roots.h"

#include "object/symbols.h"

#define ANY 0x100
#define MAX_PATTERN_SIZE 16
#define LANDING_PAD_SIZE 4
// The libraries of `named_roots` export a few hundred names. Larger tables are not searched.
#define MAX_EXPORTED_NAMES_SIZE (64 * KIB)

// The code around the address that a thread's or fiber's first function returns to.
struct pattern {
    uint16_t machine;
    uint8_t return_at;
    uint8_t rarest; // of its bytes; memmem() would take a tenth of a region's time for each pattern
    bool follows_call;
    bool needs_named_root; // so other files are not searched for it
    uint8_t size;
    uint16_t bytes[MAX_PATTERN_SIZE];
};
#define BYTES(...) .size = ARRAY_SIZE(((uint16_t[]){__VA_ARGS__})), .bytes = {__VA_ARGS__}

static const struct pattern patterns[] = {
    // musl's __clone: xor %ebp, %ebp; pop %rdi; call *%r9
    {EM_X86_64, .return_at = 6, .rarest = 5, .follows_call = true,
     BYTES(0x31, 0xed, 0x5f, 0x41, 0xff, 0xd1)},
    // glibc's __start_context: mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi
    {EM_X86_64, .rarest = 2, BYTES(0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff)},
    // Boost's make_fcontext: xor %rdi, %rdi; call _exit; hlt
    {EM_X86_64, .rarest = 8, BYTES(0x48, 0x31, 0xff, 0xe8, ANY, ANY, ANY, ANY, 0xf4)},
    // corosensei: push %rcx; jmp *8(%rsi); int3. Its CFI leads on to a stack that is not copied.
    {EM_X86_64, .return_at = 4, .rarest = 0, BYTES(0x51, 0xff, 0x66, 0x08, 0xcc)},
    // Rust's stacker: mov %rcx, %rsp; call *%rdx; mov %rbp, %rsp. The same goes for its CFI.
    {EM_X86_64, .return_at = 5, .rarest = 2, .follows_call = true,
     BYTES(0x48, 0x89, 0xcc, 0xff, 0xd2, 0x48, 0x89, 0xec)},
    // greenlet's slp_switch: add %rax, %rsp; add %rax, %rbp; call. The callee overwrites the frames
    // above with another greenlet's.
    {EM_X86_64, .return_at = 11, .rarest = 5, .follows_call = true, .needs_named_root = true,
     BYTES(0x48, 0x01, 0xc4, 0x48, 0x01, 0xc5, 0xe8, ANY, ANY, ANY, ANY)},

    // musl's __clone: mov %ebp, %eax; xor %ebp, %ebp; call *%eax
    {EM_386, .return_at = 6, .rarest = 3, .follows_call = true,
     BYTES(0x89, 0xe8, 0x31, 0xed, 0xff, 0xd0)},
    // glibc's makecontext: lea (%esp,%ebx,4), %esp; cmpl $0, (%esp)
    {EM_386, .rarest = 2, BYTES(0x8d, 0x24, 0x9c, 0x83, 0x3c, 0x24, 0x00)},
    // Boost's make_fcontext: push %ebp; jmp *%ebx; call 1f; 1: pop %ebx
    {EM_386, .return_at = 3, .rarest = 2, BYTES(0x55, 0xff, 0xe3, 0xe8, 0, 0, 0, 0, 0x5b)},

    // musl's __clone: ldp x1, x0, [sp], #16; blr x1
    {EM_AARCH64, .return_at = 8, .rarest = 2, .follows_call = true,
     BYTES(0xe1, 0x03, 0xc1, 0xa8, 0x20, 0x00, 0x3f, 0xd6)},
    // glibc's __startcontext: mov x0, x19; cbnz x0, setcontext; b exit. Both branches lead
    // back.
    {EM_AARCH64, .rarest = 7,
     BYTES(0xe0, 0x03, 0x13, 0xaa, ANY, ANY, 0xff, 0xb5, ANY, ANY, 0xff, 0x17)},
    // Boost's make_fcontext: str x1, [x0, #0x98]; ret; mov x0, #0
    {EM_AARCH64, .return_at = 8, .rarest = 1,
     BYTES(0x01, 0x4c, 0x00, 0xf9, 0xc0, 0x03, 0x5f, 0xd6, 0x00, 0x00, 0x80, 0xd2)},
    // corosensei: ldr x3, [x1, #8]; br x3; brk #0
    {EM_AARCH64, .return_at = 8, .rarest = 0,
     BYTES(0x23, 0x04, 0x40, 0xf9, 0x60, 0x00, 0x1f, 0xd6, 0x00, 0x00, 0x20, 0xd4)},
    // Rust's stacker: mov sp, x3; blr x2; mov sp, x29
    {EM_AARCH64, .return_at = 8, .rarest = 0, .follows_call = true,
     BYTES(0x7f, 0x00, 0x00, 0x91, 0x40, 0x00, 0x3f, 0xd6, 0xbf, 0x03, 0x00, 0x91)},
    // greenlet's slp_switch: add sp, sp, x0; add x29, x29, x0; bl
    {EM_AARCH64, .return_at = 12, .rarest = 4, .follows_call = true, .needs_named_root = true,
     BYTES(0xff, 0x63, 0x20, 0x8b, 0xbd, 0x03, 0x00, 0x8b, ANY, ANY, ANY, ANY)},
};

// What a build for branch protection may put before a trampoline's first instruction.
static const struct {
    uint16_t machine;
    char bytes[LANDING_PAD_SIZE + 1];
} landing_pads[] = {
    {EM_X86_64, "\xf3\x0f\x1e\xfa"},  // endbr64
    {EM_AARCH64, "\x5f\x24\x03\xd5"}, // bti c
    {EM_AARCH64, "\x1f\x20\x03\xd5"}, // the nop that stands in for it
};

// Functions of a library, which is known by a name that it exports.
static const struct {
    const char *exported, *part_of_name;
} named_roots[] = {
    // Greenlets take turns on their thread's stack, so what lies above this frame is another's.
    {"PyInit__greenlet", "g_initialstub"},
};

static void add_named(struct roots *roots, const struct elf_symbols *symbols, const char *part)
{
    for (size_t i = 0; i < symbols->count && roots->named_count < MAX_NAMED_ROOTS; i++) {
        GElf_Sym symbol = elf_symbols_get(symbols, i);
        uint64_t offset;
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size <= roots->file->image.size &&
            strstr(elf_symbols_name(symbols, &symbol), part) &&
            elf_file_offset_of(roots->file, symbol.st_value, &offset))
            roots->named[roots->named_count++] = (struct root){offset, offset + symbol.st_size};
    }
}

struct roots roots_of(const struct elf_file *file)
{
    struct roots roots = {.file = file};
    struct elf_symbols exported = elf_symbols_of_type(file, SHT_DYNSYM);
    size_t size = exported.count ? reader_left(&exported.strings) : 0;
    for (size_t i = 0; size && size <= MAX_EXPORTED_NAMES_SIZE && i < ARRAY_SIZE(named_roots);
         i++) {
        const char *name = named_roots[i].exported;
        if (!memmem(exported.strings.data, size, name, strlen(name) + 1))
            continue;
        struct elf_symbols all = elf_symbols_of_type(file, SHT_SYMTAB);
        add_named(&roots, all.count ? &all : &exported, named_roots[i].part_of_name);
    }
    return roots;
}

// `first` becomes the root's part in [from, first->start), if it has one.
static void keep_first(struct root *first, struct root root, uint64_t from, uint64_t to)
{
    root = (struct root){MAX(root.start, from), MIN(root.end, to)};
    if (root.start < root.end && root.start < first->start)
        *first = root;
}

static bool matches(const struct pattern *pattern, const uint8_t *code)
{
    for (size_t i = 0; i < pattern->size; i++) {
        if (pattern->bytes[i] != code[i] && pattern->bytes[i] != ANY)
            return false;
    }
    return true;
}

static uint64_t include_landing_pad(const struct elf_file *file, uint64_t offset)
{
    for (size_t i = 0; offset > LANDING_PAD_SIZE && i < ARRAY_SIZE(landing_pads); i++) {
        if (landing_pads[i].machine == file->header.e_machine &&
            !memcmp(file->image.data + offset - LANDING_PAD_SIZE, landing_pads[i].bytes,
                    LANDING_PAD_SIZE))
            return offset - LANDING_PAD_SIZE;
    }
    return offset;
}

// A caller's rule is that of the byte before its return address. Before a trampoline that byte is
// not its own, so its start is a root as well, by which the frame is then named.
static void find_pattern(const struct elf_file *file, const struct pattern *pattern, uint64_t from,
                         uint64_t to, struct root *first)
{
    if (file->image.size <= MAX_PATTERN_SIZE)
        return;
    const uint8_t *anchors = file->image.data + pattern->rarest;
    uint64_t at = from - MIN(from, pattern->return_at);
    uint64_t end = MIN(to + LANDING_PAD_SIZE + 1, file->image.size - pattern->size + 1);
    for (const uint8_t *hit;
         at < end && (hit = memchr(anchors + at, pattern->bytes[pattern->rarest], end - at));
         at++) {
        at = hit - anchors;
        if (!matches(pattern, file->image.data + at))
            continue;
        uint64_t code = at + pattern->return_at;
        uint64_t target = pattern->follows_call ? code : include_landing_pad(file, code);
        keep_first(first, (struct root){target - 1, target}, from, to);
        if (!pattern->follows_call)
            keep_first(first, (struct root){target, code + 1}, from, to);
    }
}

struct root roots_find(const struct roots *roots, uint64_t from, uint64_t to)
{
    struct root first = {to, to};
    for (size_t i = 0; i < roots->named_count; i++)
        keep_first(&first, roots->named[i], from, to);
    for (size_t i = 0; from < roots->file->image.size && i < ARRAY_SIZE(patterns); i++) {
        if (patterns[i].machine == roots->file->header.e_machine &&
            (roots->named_count || !patterns[i].needs_named_root))
            find_pattern(roots->file, &patterns[i], from, to, &first);
    }
    return first;
}
