// Runs a recipe, a few instructions at a time. Tests compile this too, so all that it needs of the
// kernel is in the four functions that its includer defines.
#pragma once

#include <stdbool.h>

#include "heap_record.h"

#define RECIPE_LINE_SIZE 128
#define RECIPE_LINES 32
// A return from a BPF callback costs as much as an instruction, so each runs up to this many. More
// would only add to the verifier's work.
#define RECIPE_BATCH 16
#define WORDS_IN_A_LINE (RECIPE_LINE_SIZE / sizeof(__u64))
// Reading and sifting a line takes as long as this many other steps.
#define SIFTING_STEPS 12
#define EMITTED_SECTION_SLOTS 512
// A read below or above these would only cost a page fault.
#define LOWEST_USER_ADDRESS 4096
#define HIGHEST_USER_ADDRESS (1ULL << 56)
#define RECIPE_INLINE static inline __attribute__((always_inline))

struct emitted_section {
    __u64 key;
    __u32 round;
    __u32 head; // its position
};

// All of the state is here, where the verifier does not follow its values.
struct recipe_machine {
    __u32 next;
    __u32 start, used; // in the output
    __u32 round;       // counts the runs
    __u32 steps, ending;
    __u32 open_section; // the position of its head
    __u64 open_key;
    __u64 salt; // of the process
    __u64 word;
    __u64 line_ends[RECIPE_LINES]; // the address of the last byte of each, or 0
    __u8 lines[RECIPE_LINES * RECIPE_LINE_SIZE + sizeof(__u64)];
    __u64 values[MAX_RECIPE_VALUES];
    struct emitted_section emitted[EMITTED_SECTION_SLOTS];
};

struct recipe_run {
    struct recipe_machine *machine;
    const struct recipe_code *code;
    __u8 *output; // has room for MAX_HEAP_BYTES + MAX_RECIPE_PIECE
    void *host;
};

// `is_other` is a constant that is only passed on.
RECIPE_INLINE bool host_read(void *host, bool is_other, void *out, __u64 size, __u64 address);
// Returns how many bytes it has read, which may go on past a NUL, or 0.
RECIPE_INLINE __u64 host_read_text(void *host, bool is_other, void *out, __u64 size, __u64 address);
RECIPE_INLINE const struct kept_sections *host_kept_sections(void *host);
RECIPE_INLINE __u64 host_at_most(__u64 value, __u64 limit);

RECIPE_INLINE __u64 machine_hash(__u64 left, __u64 right)
{
    const __u64 odd = 0x9e3779b97f4a7c15;
    left = (left + odd) * odd;
    left = (left ^ left >> 32 ^ right) * odd;
    return left ^ left >> 32;
}

RECIPE_INLINE __u64 machine_count_bits(__u64 bits)
{
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

RECIPE_INLINE __u64 machine_calculate(__u8 operation, __u64 left, __u64 right)
{
    switch (operation) {
    case RECIPE_ADD:
        return left + right;
    case RECIPE_SUBTRACT:
        return left - right;
    case RECIPE_MULTIPLY:
        return left * right;
    case RECIPE_DIVIDE:
        return right ? left / right : 0;
    case RECIPE_AND:
        return left & right;
    case RECIPE_OR:
        return left | right;
    case RECIPE_XOR:
        return left ^ right;
    case RECIPE_SHIFT_LEFT:
        return left << right % 64;
    case RECIPE_SHIFT_RIGHT:
        return left >> right % 64;
    case RECIPE_SHIFT_SIGNED:
        return (__s64)left >> right % 64;
    case RECIPE_COUNT_BITS:
        return machine_count_bits(left & right);
    default:
        return machine_hash(left, right);
    }
}

RECIPE_INLINE bool machine_compare(__u8 operation, __u64 left, __u64 right)
{
    switch (operation) {
    case RECIPE_EQUAL:
        return left == right;
    case RECIPE_NOT_EQUAL:
        return left != right;
    case RECIPE_BELOW:
        return left < right;
    case RECIPE_AT_LEAST:
        return left >= right;
    case RECIPE_ABOVE:
        return left > right;
    case RECIPE_AT_MOST:
        return left <= right;
    case RECIPE_SIGNED_BELOW:
        return (__s64)left < (__s64)right;
    case RECIPE_SIGNED_AT_LEAST:
        return (__s64)left >= (__s64)right;
    case RECIPE_HAS_ANY_BIT:
        return left & right;
    default:
        return !(left & right);
    }
}

RECIPE_INLINE __u64 *machine_value(struct recipe_machine *machine, __u64 index)
{
    return &machine->values[index % MAX_RECIPE_VALUES];
}

RECIPE_INLINE void *machine_output(const struct recipe_run *run, __u64 position)
{
    return run->output + host_at_most(position, MAX_HEAP_BYTES);
}

RECIPE_INLINE bool machine_has_room(const struct recipe_machine *machine, __u64 size)
{
    return machine->used + size <= MAX_HEAP_BYTES;
}

// This and the instructions below return whether the run is over.
RECIPE_INLINE long machine_stop(struct recipe_machine *machine, __u32 ending)
{
    machine->ending = ending;
    return 1;
}

RECIPE_INLINE long machine_fault(const struct recipe_run *run,
                                 const struct recipe_instruction *instruction)
{
    struct recipe_machine *machine = run->machine;
    // The memory may be there the next time, so what stands in for it is not kept.
    if (machine->open_section)
        ((struct recipe_section *)machine_output(run, machine->open_section))->key = 0;
    machine->next = instruction->target;
    return machine->next ? 0 : machine_stop(machine, RECIPE_FAULTED);
}

RECIPE_INLINE bool is_user_address(__u64 address)
{
    return address >= LOWEST_USER_ADDRESS && address < HIGHEST_USER_ADDRESS;
}

RECIPE_INLINE void machine_set_loaded(struct recipe_machine *machine,
                                      const struct recipe_instruction *instruction, __u64 word)
{
    __u64 unused_bits = (64 - 8 * instruction->size) & 63;
    *machine_value(machine, instruction->out) = word << unused_bits >> unused_bits;
}

// Returns whether an earlier read has brought the bytes.
RECIPE_INLINE bool machine_load_from_line(struct recipe_machine *machine,
                                          const struct recipe_instruction *instruction,
                                          __u64 address)
{
    typedef __u64 __attribute__((aligned(1), may_alias)) any_word;
    __u64 end = machine->line_ends[address / RECIPE_LINE_SIZE % RECIPE_LINES];
    if (!end || ((address + instruction->size - 1) | (RECIPE_LINE_SIZE - 1)) != end)
        return false;
    const __u8 *bytes = machine->lines + address % (RECIPE_LINES * RECIPE_LINE_SIZE);
    machine_set_loaded(machine, instruction, *(const any_word *)bytes);
    return true;
}

RECIPE_INLINE bool machine_read_line(const struct recipe_run *run, bool is_other, __u64 address)
{
    struct recipe_machine *machine = run->machine;
    __u64 line = address / RECIPE_LINE_SIZE % RECIPE_LINES;
    machine->line_ends[line] = 0;
    if (!host_read(run->host, is_other, machine->lines + line * RECIPE_LINE_SIZE, RECIPE_LINE_SIZE,
                   address & -RECIPE_LINE_SIZE))
        return false;
    machine->line_ends[line] = address | (RECIPE_LINE_SIZE - 1);
    return true;
}

RECIPE_INLINE long machine_load(const struct recipe_run *run, bool is_other,
                                const struct recipe_instruction *instruction, __u64 address)
{
    struct recipe_machine *machine = run->machine;
    __u64 offset = address % RECIPE_LINE_SIZE;
    if (!is_user_address(address))
        return machine_fault(run, instruction);
    if (offset + instruction->size > RECIPE_LINE_SIZE) {
        if (!host_read(run->host, is_other, &machine->word,
                       host_at_most(instruction->size, sizeof(machine->word)), address))
            return machine_fault(run, instruction);
        machine_set_loaded(machine, instruction, machine->word);
        return 0;
    }
    if (!machine_read_line(run, is_other, address))
        return machine_fault(run, instruction);
    machine_load_from_line(machine, instruction, address);
    return 0;
}

// Sifts the rest of one line, and runs again if there is more to do.
RECIPE_INLINE long machine_seek(const struct recipe_run *run, bool is_other,
                                const struct recipe_instruction *instruction)
{
    typedef __u64 __attribute__((may_alias)) line_word;
    struct recipe_machine *machine = run->machine;
    const __u64 *sieve =
        &machine->values[host_at_most(instruction->right, MAX_RECIPE_VALUES - 1 - SIEVE_EXCEPT)];
    __u64 *at = machine_value(machine, instruction->left), word = 0;
    __u64 first = *at + sizeof(word), line_end = first | (RECIPE_LINE_SIZE - 1);
    if (first < sieve[SIEVE_END] &&
        machine->line_ends[first / RECIPE_LINE_SIZE % RECIPE_LINES] != line_end) {
        machine->steps += SIFTING_STEPS;
        if (!is_user_address(first) || !machine_read_line(run, is_other, first))
            return machine_fault(run, instruction);
    }
    for (__u32 i = 1; (*at += sizeof(word)) < sieve[SIEVE_END]; i++) {
        const line_word *words = (const line_word *)machine->lines;
        __u64 candidate = words[*at / sizeof(word) % (RECIPE_LINES * WORDS_IN_A_LINE)];
        if ((candidate & sieve[SIEVE_MASK]) - sieve[SIEVE_LOW] < sieve[SIEVE_SIZE] &&
            candidate != sieve[SIEVE_EXCEPT]) {
            word = candidate;
            break;
        }
        if (i == WORDS_IN_A_LINE || line_end - *at < sizeof(word)) {
            machine->next--;
            return 0;
        }
    }
    *machine_value(machine, instruction->out) = word;
    return 0;
}

RECIPE_INLINE long machine_emit_word(const struct recipe_run *run, __u64 word)
{
    if (!machine_has_room(run->machine, sizeof(word)))
        return machine_stop(run->machine, RECIPE_FULL);
    *(__u64 *)machine_output(run, run->machine->used) = word;
    run->machine->used += sizeof(word);
    return 0;
}

RECIPE_INLINE long machine_emit_piece(const struct recipe_run *run, bool is_other,
                                      const struct recipe_instruction *instruction, __u64 address,
                                      __u64 size)
{
    struct recipe_machine *machine = run->machine;
    if (size > MAX_RECIPE_PIECE || !machine_has_room(machine, sizeof(size) + size))
        return machine_stop(machine, RECIPE_FULL);
    if (size) {
        void *out = machine_output(run, machine->used + sizeof(size));
        size = host_at_most(size, MAX_RECIPE_PIECE);
        if (!is_user_address(address))
            size = 0;
        else if (instruction->operation == RECIPE_EMIT_TEXT)
            size = host_read_text(run->host, is_other, out, size, address);
        else if (!host_read(run->host, is_other, out, size, address))
            size = 0;
        if (!size)
            return machine_fault(run, instruction);
    }
    *(__u64 *)machine_output(run, machine->used) = size;
    machine->used += sizeof(size) + ((size + 7) & ~7ULL);
    return 0;
}

RECIPE_INLINE struct emitted_section *machine_emitted_pair(struct recipe_machine *machine,
                                                           __u64 key)
{
    return &machine->emitted[key & (EMITTED_SECTION_SLOTS - 2)];
}

RECIPE_INLINE bool machine_is_kept(const struct recipe_run *run, __u64 key)
{
    const struct kept_sections *kept = host_kept_sections(run->host);
    const __u64 *pair = kept ? &kept->keys[key & (KEPT_SECTION_SLOTS - 2)] : 0;
    return pair && (pair[0] == key || pair[1] == key);
}

RECIPE_INLINE long machine_begin_section(const struct recipe_run *run,
                                         const struct recipe_instruction *instruction, __u64 key)
{
    struct recipe_machine *machine = run->machine;
    if (!machine_has_room(machine, sizeof(struct recipe_section)))
        return machine_stop(machine, RECIPE_FULL);
    key = machine_hash(machine->salt, key);
    struct recipe_section *section = machine_output(run, machine->used);
    machine->used += sizeof(*section);
    bool keeps = instruction->operation == RECIPE_BEGIN_KEPT_SECTION;
    const struct emitted_section *emitted = machine_emitted_pair(machine, key);
    if (emitted->key != key)
        emitted++;
    if (emitted->key == key && emitted->round == machine->round) {
        *section = *(const struct recipe_section *)machine_output(run, emitted->head);
    } else if (keeps && machine_is_kept(run, key)) {
        *section = (struct recipe_section){.key = key};
    } else {
        *section = (struct recipe_section){keeps ? key : 0, machine->used, SECTION_UNFINISHED};
        machine->open_section = machine->used - sizeof(*section);
        machine->open_key = key;
        return 0;
    }
    machine->next = instruction->target;
    return 0;
}

RECIPE_INLINE long machine_end_section(const struct recipe_run *run)
{
    struct recipe_machine *machine = run->machine;
    if (!machine->open_section)
        return machine_stop(machine, RECIPE_GAVE_UP);
    struct recipe_section *section = machine_output(run, machine->open_section);
    section->size = machine->used - section->position;
    struct emitted_section *pair = machine_emitted_pair(machine, machine->open_key);
    pair[1] = pair[0];
    pair[0] = (struct emitted_section){machine->open_key, machine->round, machine->open_section};
    machine->open_section = 0;
    return 0;
}

// The caller sets the inputs and the salt.
RECIPE_INLINE void machine_start(struct recipe_machine *machine, __u32 start)
{
    machine->next = machine->steps = machine->open_section = 0;
    machine->start = start;
    machine->used = start + sizeof(struct recipe_head);
    machine->ending = RECIPE_OUT_OF_STEPS;
    machine->round++;
    machine->values[INPUT_ZERO] = machine->values[INPUT_STACK_END] = 0;
    __builtin_memset(machine->line_ends, 0, sizeof(machine->line_ends));
}

struct fetched_instruction {
    const struct recipe_instruction *instruction;
    __u64 left, right;
    __u8 operation;
};

RECIPE_INLINE struct fetched_instruction machine_fetch(const struct recipe_run *run)
{
    struct recipe_machine *machine = run->machine;
    const struct recipe_instruction *instruction =
        &run->code->instructions[machine->next++ % MAX_RECIPE_INSTRUCTIONS];
    machine->steps++;
    return (struct fetched_instruction){
        instruction, *machine_value(machine, instruction->left),
        *machine_value(machine, instruction->right) + instruction->number, instruction->operation};
}

// Returns false, having done nothing, for an instruction that reads, emits or stops.
RECIPE_INLINE bool machine_run_quickly(struct recipe_machine *machine,
                                       const struct fetched_instruction *it)
{
    if (it->operation == RECIPE_LOAD)
        return machine_load_from_line(machine, it->instruction, it->left + it->right);
    if (it->operation == RECIPE_STOP || it->operation > RECIPE_LOAD)
        return false;
    if (it->operation <= RECIPE_HASH)
        *machine_value(machine, it->instruction->out) =
            machine_calculate(it->operation, it->left, it->right);
    else if (machine_compare(it->operation, it->left, it->right))
        machine->next = it->instruction->target;
    return true;
}

RECIPE_INLINE long machine_run_slowly(const struct recipe_run *run, bool is_other,
                                      const struct fetched_instruction *it)
{
    if (it->operation == RECIPE_LOAD)
        return machine_load(run, is_other, it->instruction, it->left + it->right);
    if (it->operation == RECIPE_STOP)
        return machine_stop(run->machine, it->right);
    if (it->operation <= RECIPE_EMIT_TEXT)
        return machine_emit_piece(run, is_other, it->instruction, it->left, it->right);
    if (it->operation == RECIPE_SEEK)
        return machine_seek(run, is_other, it->instruction);
    if (it->operation == RECIPE_EMIT_WORD)
        return machine_emit_word(run, it->right);
    return it->operation == RECIPE_END_SECTION
               ? machine_end_section(run)
               : machine_begin_section(run, it->instruction, it->left);
}

// Runs one instruction or more.
RECIPE_INLINE long machine_step(const struct recipe_run *run, bool is_other)
{
    if (run->machine->steps >= MAX_RECIPE_STEPS)
        return 1;
    for (int i = 0; i < RECIPE_BATCH; i++) {
        struct fetched_instruction fetched = machine_fetch(run);
        if (!machine_run_quickly(run->machine, &fetched))
            return machine_run_slowly(run, is_other, &fetched);
    }
    return 0;
}

// Returns where the output ends.
RECIPE_INLINE __u32 machine_finish(const struct recipe_run *run)
{
    const struct recipe_machine *machine = run->machine;
    *(struct recipe_head *)machine_output(run, machine->start) =
        (struct recipe_head){machine->values[INPUT_BIAS], machine->ending, machine->steps};
    return machine->used;
}
