#include "code/global_loads.h"

#include <elf.h>

#include "code/x86.h"

#define X86_LOAD 0x8b

static void find_in_x86(struct reader code, uint64_t address, global_load_list *loads)
{
    for (struct x86_instruction at; x86_decode(code, &at); address += at.size) {
        if (!at.map && at.opcode == X86_LOAD && at.is_pc_relative)
            vec_push(loads, {.instruction = address,
                             .variable = address + at.size + at.displacement,
                             .size = at.is_wide ? 8 : 4});
        reader_bytes(&code, at.size);
    }
}

// An address is made in a register by adr or adrp, and perhaps an add, just before its load.
static void find_in_arm64(struct reader code, uint64_t address, global_load_list *loads)
{
    uint64_t known[32] = {0};
    for (; reader_left(&code) >= sizeof(uint32_t); address += sizeof(uint32_t)) {
        uint32_t word = reader_u32(&code);
        uint64_t base = known[word >> 5 & 31], immediate = word >> 10 & 0xfff, result = 0;
        unsigned size = 1U << (word >> 30);
        if ((word & 0x1f000000) == 0x10000000) {
            int64_t distance = (int64_t)((int32_t)(word << 8) >> 13) * 4 + (word >> 29 & 3);
            result = word >> 31 ? (address & ~0xfffULL) + distance * 0x1000 : address + distance;
        } else if (base && (word & 0xffc00000) == 0x91000000) { // add
            result = base + immediate;
        } else if (base && (word & 0xbfc00000) == 0xb9400000) { // ldr
            vec_push(loads, {address, base + immediate * size, size});
        } else if (base && (word & 0xbffffc00) == 0x88dffc00) { // ldar
            vec_push(loads, {address, base, size});
        } else if ((word & 0x7c000000) == 0x14000000) { // b or bl
            memset(known, 0, sizeof(known));
        }
        known[word & 31] = result;
    }
}

void global_loads_find(uint16_t machine, struct reader code, uint64_t address,
                       global_load_list *loads)
{
    if (machine == EM_X86_64)
        find_in_x86(code, address, loads);
    else if (machine == EM_AARCH64)
        find_in_arm64(code, address, loads);
}
