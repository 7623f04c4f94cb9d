// A JIT whose code lays traps for an unwinder. Every true stack is main, outer, its code, leaf.
// Usage: bare_jit MODE [MILLISECONDS]; see `modes`.
#include <elf.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define ROOM 65536
#define MAX_WORDS 64
#define APART __attribute__((noipa))
#define PUT(at, bytes) ((uint8_t *)mempcpy(at, bytes, sizeof(bytes) - 1))

typedef void generated(void (*leaf)(void), void *decoy, long size);

static uint8_t *code, *writable;
static void *decoy_address; // a true return address, of a call that has long returned
static volatile long sink;
static int period;
static bool has_chain = true; // of decoys in outer(), which passes for a run of true frames

APART static void leaf(void)
{
    for (int i = 0; i < 20000; i++)
        sink += i;
}

APART static void note_caller(void)
{
    decoy_address = __builtin_return_address(0);
}

APART static void decoy(void (*function)(void))
{
    function();
    sink++;
}

APART static void outer(int milliseconds)
{
    void *volatile decoys[16];
    for (int i = 0; i < 16; i++)
        decoys[i] = has_chain ? decoy_address : NULL;
    for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
        ((generated *)code)(leaf, decoys[0] ?: decoy_address, 40);
}

// Pushes decoys, loses the frame pointer and calls. Only the ends differ with the frame's size.
static void put_frameless(uint8_t *at, int words)
{
#ifdef __i386__
    at = PUT(at, "\x55\x31\xed\x8b\x44\x24\x08\x8b\x4c\x24\x0c"); // the arguments to %eax and %ecx
    for (int i = 0; i < MAX_WORDS; i++)
        *at++ = i < words ? 0x51 : 0x90;
    at = PUT(at, "\xff\xd0\x81\xc4"); // call *%eax; add $size,%esp
#else
    at = PUT(at, "\x55\x31\xed"); // push %rbp; xor %ebp,%ebp
    for (int i = 0; i < MAX_WORDS; i++)
        *at++ = i < words ? 0x56 : 0x90; // push %rsi
    for (int i = 0; i < 200; i++)
        at = PUT(at, "\x48\xff\xc0"); // inc %rax
    at = PUT(at, "\xff\xd7");         // call *%rdi
    for (int i = 0; i < 200; i++)
        at = PUT(at, "\x48\xff\xc0");
    at = PUT(at, "\x48\x81\xc4"); // add $size,%rsp
#endif
    at = mempcpy(at, &(uint32_t){words * sizeof(void *)}, sizeof(uint32_t));
    PUT(at, "\x5d\xc3"); // pop %rbp; ret
}

static void frameless(void)
{
    put_frameless(writable, 2);
    outer(period);
}

static void framed(void)
{
    // push %rbp; mov %rsp,%rbp; push %rsi; push %rsi; call *%rdi; leave; ret
    PUT(writable, "\x55\x48\x89\xe5\x56\x56\xff\xd7\xc9\xc3");
    outer(period);
}

static void in_memfd(void)
{
    int fd = memfd_create("code", 0);
    if (ftruncate(fd, ROOM) < 0)
        exit(1);
    writable = mmap(NULL, ROOM, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    code = mmap(NULL, ROOM, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
    frameless();
}

// Taken for code, the data before the function runs into its first instruction.
static void after_pointer(void)
{
    uint64_t header = ((uintptr_t)code & ~0xffffffffULL) | 0x059090; // two nops and an add
    memcpy(PUT(code, "\x90\x90\x90\x90\x90\x90\x90\xf8"), &header, sizeof(header));
    code = writable += 16;
    frameless();
}

static void after_zeros(void)
{
    writable = mmap(NULL, ROOM, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    *writable = 0xf8; // clc
    code = writable += 16;
    frameless();
}

static void rewritten(void)
{
    for (int words = 2; words <= 6; words += 2) {
        put_frameless(writable, words);
        outer(period);
    }
}

// Far more often than it is read: first with a new size each time, and then back and forth.
static void restless(void)
{
    frameless();
    for (int words = 4; words <= MAX_WORDS; words += 2) {
        put_frameless(writable, words);
        outer(25);
    }
    for (int i = 0; i < 100; i++) {
        put_frameless(writable, i % 2 ? 6 : 2);
        outer(7);
    }
}

// Pushes decoys and works without a call. Its loop tells it from one with another frame.
static void put_looping(uint8_t *at, int words)
{
    at = PUT(at, "\x55\x31\xed"); // push %rbp; xor %ebp,%ebp
    for (int i = 0; i < MAX_WORDS; i++)
        *at++ = i < words ? 0x56 : 0x90;          // push %rsi
    at = PUT(at, "\xb9\xa0\x86\x01\x00\x83\xc0"); // mov $100000,%ecx; 1: add $words,%eax
    *at++ = words;
    at = PUT(at, "\xff\xc9\x75\xf9\x48\x83\xc4"); // dec %ecx; jnz 1b; add $size,%rsp
    *at++ = words * sizeof(void *);
    PUT(at, "\x5d\xc3"); // pop %rbp; ret
}

// Like a cache of regular expressions: another function takes the place for moments, and few reads
// see that.
static void recycled(void)
{
    for (int i = 0; i < period / 20; i++) {
        put_looping(writable, 2);
        outer(18);
        put_looping(writable, 6);
        outer(2);
    }
}

// Only what it pushes differs: a decoy where the smaller frame has its return address, and zeros.
static void put_calling(bool is_large)
{
    uint8_t *at = PUT(writable, "\x55\x31\xed"); // push %rbp; xor %ebp,%ebp
    // Each 55 is push %rbp, and 56 is push %rsi.
    at = is_large ? PUT(at, "\x55\x55\x56\x55") : PUT(at, "\x55\x55\x90\x90");
    at = is_large ? PUT(at, "\x55\x55") : PUT(at, "\x90\x90");
    at = PUT(at, "\xff\xd7\x48\x83\xc4"); // call *%rdi; add $size,%rsp
    *at++ = (is_large ? 6 : 2) * sizeof(void *);
    PUT(at, "\x5d\xc3"); // pop %rbp; ret
}

// The same as `recycled` for a caller, of which a sample brings no code.
static void recycled_caller(void)
{
    has_chain = false;
    put_calling(false);
    outer(400);
    usleep(500000); // until it has been read, so that these samples are whole whatever follows
    for (int i = 0; i < period / 20; i++) {
        put_calling(true);
        outer(1);
        put_calling(false);
        outer(19);
    }
}

// Each function is new, and then patched with an instruction that leaves its frame alone.
static void growing(void)
{
    for (int i = 0; i < 40; i++, code += 1344) {
        put_frameless(code, 2 + i % 3 * 2);
        outer(period / 80);
        PUT(code + 3 + MAX_WORDS, "\x48\xff\xc8"); // dec %rax
        outer(period / 80);
    }
    usleep(500000); // until the last one has been read
}

// Its frame's size is an argument, so only its unwind data can tell it.
static const uint8_t opaque[] = {
    0x55, 0x48, 0x89, 0xd5, // push %rbp; mov %rdx,%rbp
    0x48, 0x29, 0xec, 0x56, // sub %rbp,%rsp; push %rsi
    0xff, 0xd7,             // call *%rdi
    0x5e, 0x48, 0x01, 0xec, // pop %rsi; add %rbp,%rsp
    0x5d, 0xc3,             // pop %rbp; ret
};

struct eh_frame {
    uint8_t common[24];
    uint32_t length, to_common;
    int32_t to_code, code_size;
    uint8_t rows[24];
    uint32_t end;
};

// As it lies right after the code.
static struct eh_frame *put_opaque(void)
{
    struct eh_frame *frame = mempcpy(code, opaque, sizeof(opaque));
    *frame = (struct eh_frame){
        .common = {20, 0, 0,    0,  0, 0,    0,    0, 1, 'z',  'R',
                   0,  1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1},
        .length = offsetof(struct eh_frame, end) - offsetof(struct eh_frame, to_common),
        .to_common = offsetof(struct eh_frame, to_common),
        .to_code = code - (uint8_t *)&frame->to_code,
        .code_size = sizeof(opaque),
        // After each instruction that moves the stack pointer, the size of the frame.
        .rows = {0,  0x41, 0x0e, 16, 0x86, 2,    0x46, 0x0e, 56,   0x41, 0x0e,
                 64, 0x43, 0x0e, 56, 0x43, 0x0e, 16,   0x41, 0x0e, 8},
    };
    return frame;
}

static void unregistered(void)
{
    put_opaque();
    outer(period);
}

void __register_frame(void *eh_frame); // NOLINT

static void registered(void)
{
    // So many that libgcc's tree has several levels.
    uint8_t *first = code;
    for (int i = 0; i < 200; i++, code += 128) {
#ifdef WITH_LLVM_UNWINDER
        __register_frame(&put_opaque()->length);
#else
        __register_frame(put_opaque());
#endif
    }
    code = first + 100 * 128;
    outer(period / 2);
    // Its unwinder sorts what it has seen, and moves that to another list.
    code = first + 50 * 128;
    void *frames[8];
    backtrace(frames, 8);
    outer(period / 2);
}

// The unwind data says that a decoy is the return address.
static void misregistered(void)
{
    put_frameless(code, 2);
    uint8_t *function = code;
    code += 2048;
    struct eh_frame *frame = put_opaque();
    frame->to_code -= 2048;
    frame->code_size = 2048;
    memset(frame->rows, 0, sizeof(frame->rows));
    __register_frame(frame);
    code = function;
    outer(period);
}

static void dumped(void)
{
    char path[32];
    snprintf(path, sizeof(path), "jit-%d.dump", getpid());
    FILE *file = fopen(path, "w+");
    uint32_t header[10] = {0x4a695444, 1, sizeof(header), EM_X86_64, 0, getpid()};
    struct {
        uint32_t kind, size;
        uint64_t time, data_size, table_size, mapped_size;
        struct eh_frame frame;
        uint8_t table[20];
    } unwinding = {4, sizeof(unwinding), 0,  sizeof(struct eh_frame) + 20, 20,
                   0, *put_opaque(),     {1}};
    struct {
        uint32_t kind, size;
        uint64_t time, pid_and_tid, address, code_address, code_size, index;
        char name[8];
        uint8_t code[sizeof(opaque)];
    } load = {0, sizeof(load), 0,  0, (uintptr_t)code, (uintptr_t)code, sizeof(opaque),
              0, "dumped",     {0}};
    memcpy(load.code, opaque, sizeof(opaque));
    fwrite(header, sizeof(header), 1, file);
    fwrite(&unwinding, sizeof(unwinding), 1, file);
    fwrite(&load, sizeof(load), 1, file);
    fflush(file);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) != MAP_FAILED)
        outer(period);
}

struct object {
    Elf64_Ehdr header;
    Elf64_Shdr sections[5];
    Elf64_Sym symbols[2];
    char strings[32];
    struct eh_frame frame;
};

static struct entry {
    struct entry *next, *previous;
    struct object *object;
    uint64_t size;
} entry;

volatile struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {1, 0, NULL, NULL}; // NOLINT

#define PART(member) .sh_offset = offsetof(struct object, member), .sh_size = sizeof(object.member)

// One function after another at the same address, each under a name of its own.
static void debugged(void)
{
    static struct object object;
    for (int i = 0; i < 2; i++) {
        __jit_debug_descriptor.first = NULL;
        object = (struct object){
            .header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                       .e_type = ET_REL,
                       .e_machine = EM_X86_64,
                       .e_version = EV_CURRENT,
                       .e_shoff = offsetof(struct object, sections),
                       .e_shentsize = sizeof(Elf64_Shdr),
                       .e_shnum = 5,
                       .e_shstrndx = 2},
            .sections = {{0},
                         {.sh_type = SHT_NOBITS,
                          .sh_addr = (uintptr_t)code,
                          .sh_size = sizeof(opaque)},
                         {.sh_type = SHT_STRTAB, PART(strings)},
                         {.sh_type = SHT_SYMTAB, .sh_link = 2, PART(symbols)},
                         {.sh_name = 1,
                          .sh_type = SHT_PROGBITS,
                          .sh_addr = (uintptr_t)code + sizeof(opaque),
                          PART(frame)}},
            .symbols = {{0},
                        {.st_name = i ? 17 : 11,
                         .st_info = STT_FUNC,
                         .st_shndx = 1,
                         .st_size = sizeof(opaque)}},
            .strings = "\0.eh_frame\0first\0_Z6secondv",
            .frame = *put_opaque(),
        };
        entry = (struct entry){.object = &object, .size = sizeof(object)};
        __jit_debug_descriptor.first = __jit_debug_descriptor.relevant = &entry;
        pthread_setname_np(pthread_self(), i ? "second" : "first");
        outer(period / 2);
        pthread_setname_np(pthread_self(), "between");
    }
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"frameless", frameless},
        {"framed", framed},
        {"memfd", in_memfd},
        {"rewritten", rewritten},
        {"growing", growing},
        {"dumped", dumped},
        {"unregistered", unregistered},
        {"registered", registered},
        {"debugged", debugged},
        {"misregistered", misregistered},
        {"restless", restless},
        {"recycled", recycled},
        {"after_pointer", after_pointer},
        {"after_zeros", after_zeros},
        {"recycled_caller", recycled_caller},
    };
    period = count > 2 ? atoi(arguments[2]) : 600;
    code = writable =
        mmap(NULL, ROOM, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    decoy(note_caller);
    for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++) {
        if (strcmp(arguments[1], modes[i].name) == 0) {
            modes[i].run();
            return 0;
        }
    }
    return 1;
}
