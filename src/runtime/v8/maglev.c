#include "runtime/v8/maglev.h"

enum opcode {
    LAST_INTERPRETED_FRAME = 1,
    BEGIN_WITHOUT_FEEDBACK = 14,
    BEGIN_WITH_FEEDBACK,
    // The next so many operations are those in the same places of an earlier translation. Each
    // higher opcode has the count in it.
    MATCH_EARLIER = 44,
};

static const uint8_t operand_counts[MATCH_EARLIER + 1] = {
    6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3, 3, 1, 1, 1, 0, 1, 1, 1,
    1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2, 1};
#define MAX_OPERANDS 6
// One for each register of each frame.
#define MAX_OPERATIONS 4096

struct operation {
    uint8_t opcode;
    uint32_t operands[MAX_OPERANDS];
};

static struct operation read_operation(struct reader *reader)
{
    struct operation read = {.opcode = reader_u8(reader)};
    if (read.opcode > MATCH_EARLIER)
        return (struct operation){MATCH_EARLIER, {read.opcode - MATCH_EARLIER - 1}};
    for (size_t i = 0; i < operand_counts[read.opcode]; i++)
        read.operands[i] = reader_uleb(reader);
    return read;
}

static int32_t with_sign(uint32_t operand)
{
    return operand & 1 ? -(int32_t)(operand >> 1) : (int32_t)(operand >> 1);
}

static bool is_begin(const struct operation *operation)
{
    return operation->opcode == BEGIN_WITHOUT_FEEDBACK || operation->opcode == BEGIN_WITH_FEEDBACK;
}

size_t maglev_frames_decode(struct reader translations, struct maglev_frame *frames, size_t room,
                            size_t *operations)
{
    size_t start = translations.position, count = 0;
    struct operation own = read_operation(&translations);
    if (!is_begin(&own))
        return 0;
    struct reader earlier = reader_at(&translations, start - own.operands[0]);
    read_operation(&earlier);
    for (uint32_t i = 0, matching = 0; i < MAX_OPERATIONS; i++, ++*operations) {
        if (!matching) {
            if (!reader_left(&translations))
                return translations.failed ? 0 : count;
            own = read_operation(&translations);
            matching = own.opcode == MATCH_EARLIER ? own.operands[0] : 0;
        }
        struct operation same_place = read_operation(&earlier);
        if (matching && earlier.failed)
            return 0;
        const struct operation *operation = matching ? (matching--, &same_place) : &own;
        if (is_begin(operation))
            return count;
        if (operation->opcode > LAST_INTERPRETED_FRAME)
            continue;
        if (count == room)
            return 0;
        frames[count++] = (struct maglev_frame){with_sign(operation->operands[0]),
                                                with_sign(operation->operands[1])};
    }
    return 0;
}
