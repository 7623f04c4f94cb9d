// Where Erlang's VM, the BEAM, keeps what profd reads.
#pragma once

#include "object/lookup.h"

// ErtsSchedulerData
#define BEAM_SCHEDULER_REGISTERS 0
#define BEAM_SCHEDULER_MATCH_PROCESS 0x28
#define BEAM_SCHEDULER_PROCESS 0xa8
#define BEAM_SCHEDULER_IS_DIRTY 0xb0
// The JIT keeps the VM's registers on the thread's stack, and calls C from just below them. They
// take at least this much, and the frames that started the thread lie within the next size.
#define BEAM_REGISTERS_SIZE (16 * KIB)
#define BEAM_THREAD_TOP_SIZE (2 * KIB)
// Process
#define BEAM_PROCESS_HEAP_TOP 0x50
#define BEAM_PROCESS_STACK_TOP 0x58
#define BEAM_PROCESS_REDUCTIONS_AFTER_RESUMES_AT 0x18
// A sorted array has the start and the end of each module. There is one for each code index.
#define BEAM_CODE_INDEXES 3
#define BEAM_RANGES_SIZE 32
#define BEAM_RANGES_COUNT 8
#define BEAM_RANGE_SIZE 16
// BeamCodeHeader, with which a module starts
#define BEAM_MODULE_COMPILE_SIZE 0x28
#define BEAM_MODULE_LINES 0x48
#define BEAM_MODULE_MD5_BEFORE_FUNCTIONS 16
// ErtsCodeInfo, with which a function starts
#define BEAM_FUNCTION_MODULE 16
#define BEAM_FUNCTION_NAME 24
#define BEAM_FUNCTION_ARITY 32
#define BEAM_FUNCTION_CODE 40
// BeamCodeLineTab. A location has the number of a file above its line.
#define BEAM_LINES_FILES 0
#define BEAM_LINES_LOCATION_SIZE 8
#define BEAM_LINES_LOCATIONS 16
#define BEAM_LINES_FUNCTIONS 24
#define BEAM_LINE_BITS 24
// IndexTable and Atom
#define BEAM_ATOM_PAGES 0x78
#define BEAM_ATOM_PAGE_BITS 10
#define BEAM_ATOM_LENGTH 0x18
#define BEAM_ATOM_NAME 0x20
// Terms. Only a word without a tag can be a return address.
#define BEAM_TAG_MASK 3
#define BEAM_TAG_LIST 1
#define BEAM_TAG_BOXED 2
#define BEAM_ATOM_TAG_BITS 6
#define BEAM_INTEGER_TAG_BITS 4
#define BEAM_TAG_PID 3
#define BEAM_NIL 0x3b
#define BEAM_MAX_HEAP_BINARY 64
#define BEAM_HEAP_BINARY_BYTES 16
#define BEAM_SUB_BINARY_BASE 8
#if defined(__aarch64__)
// The JIT's registers for the running process and, in a call of C, its stack; by DWARF number
#define BEAM_PROCESS_REGISTER 21
#define BEAM_TOP_REGISTER 20
#else
#define BEAM_PROCESS_REGISTER 13
#define BEAM_TOP_REGISTER 6
#endif

// Where the JIT keeps the top of the Erlang stack.
enum beam_convention {
    BEAM_IN_RSP, // x86-64 with glibc
    BEAM_IN_RBP, // x86-64 with musl, where a signal's handler could not be kept off that stack
    BEAM_IN_X20, // arm64
};

struct beam_layout {
    uint16_t release;
    uint16_t process_heap_end;   // where its stack begins; the heap's start is in the word before
    uint16_t process_resumes_at; // while no scheduler runs its code
    uint16_t module_functions;
    bool has_binary_atoms;
    uint32_t first_block_size; // of the JIT's memory; later ones double
    enum beam_convention convention;
};

// False for an unknown release of OTP.
bool beam_find_layout(uint64_t release, enum beam_convention convention, struct beam_layout *out);

// What a worker learns from the VM's file. Addresses are as linked.
struct beam_build {
    uint64_t release, convention;
    uint64_t has_jit, is_instrumented;
    uint64_t fits_layout; // the VM's own code uses the offsets of its release
    uint64_t ranges, scheduler_key;
    uint64_t main_returns_to; // after the call of process_main()
};

void beam_examine(const struct elf_file *file, struct symbol_lookup *lookup);
