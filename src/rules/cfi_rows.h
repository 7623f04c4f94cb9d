// Runs the instructions of one function's call frame information, and makes a rule of each row.
#pragma once

#include "unwind/arch.h"

// Compilers remember one state at a time.
#define MAX_REMEMBERED_STATES 16

struct cfi_section {
    struct reader bytes;
    uint64_t address;
    const struct arch *arch;
};

// The columns of a row. A computed step's offset is the position of its expression in the section.
struct cfi_state {
    uint64_t described; // a bit for each register that has a step
    struct rule_step cfa;
    struct rule_step steps[REGISTER_COUNT];
};

// What functions share: a CIE.
struct cfi_common {
    const struct cfi_section *section;
    uint64_t code_factor, return_column;
    int64_t data_factor;
    uint8_t address_encoding;
    bool has_extra_data, is_signal_frame;
    bool is_broken;
    struct cfi_state initial;
};

// An FDE.
struct cfi_function {
    uint64_t start, end;
    const struct cfi_common *common;
    struct reader instructions; // its positions are those in the section
};

struct cfi_rows {
    struct cfi_function function;
    uint64_t location; // where the next row starts
    bool is_broken;    // so all further rows are bad
    struct cfi_state state;
    size_t remembered_count;
    struct cfi_state remembered[MAX_REMEMBERED_STATES];
};

// A number in the format of a DW_EH_PE encoding, and an address, which may be relative too. Each
// fails the reader on an encoding that it does not know.
uint64_t cfi_read_number(const struct cfi_section *section, struct reader *reader,
                         uint8_t encoding);
uint64_t cfi_read_address(const struct cfi_section *section, struct reader *reader,
                          uint8_t encoding);

// Fills in `initial` and `is_broken`, once the rest is there.
void cfi_common_start(struct cfi_common *common, struct reader instructions);

void cfi_rows_begin(struct cfi_rows *rows, const struct cfi_function *function);
// Goes on to the row that holds an address of the function, which no earlier row held. The draft's
// range is in addresses too.
void cfi_rows_find(struct cfi_rows *rows, uint64_t address, struct rule_draft *draft);
