// All that the unwinder knows of an architecture. Each has one file that fills this in.
#pragma once

#include <linux/types.h>

#include "base/reader.h"
#include "unwind/rule.h"

struct registers {
    uint64_t pc;
    uint64_t known; // a bit for each register
    uint64_t values[REGISTER_COUNT];
    // Once the walk has passed a call from C into Go, these stand in for the sample's parked ones.
    uint64_t parked_sp, system_sp;
};

// What a task was doing when its user registers were saved.
enum user_entry {
    ENTERED_BY_INTERRUPT,
    ENTERED_BY_SYSTEM_CALL,
    ENTERED_BY_CLONE,  // as the parent
    STARTING_BY_CLONE, // a new thread that has not run yet
};

struct arch {
    uint16_t machine; // as in the ELF header
    uint8_t word_size;
    uint8_t register_count;
    uint8_t sp, fp, return_address;
    bool has_link_register;
    uint8_t instruction_alignment;
    uint8_t system_call_size; // of the instruction
    uint64_t callee_saved;    // a bit for each register
    uint64_t address_mask;    // clears what a signed return address carries

    // From the kernel's struct pt_regs.
    enum user_entry (*load_registers)(const __u64 *saved, struct registers *registers);
};

extern const struct arch arch_x86_64, arch_i386, arch_arm64;

// NULL for one that profd cannot unwind.
const struct arch *arch_of_machine(uint16_t machine);
const struct arch *arch_of_task(bool is_32_bit);
