// Prints what profd's decoder makes of the instructions on standard input, one in hex a line.
// argv[1] is the ELF machine's number.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "probe/decoder.h"

#define ADDRESS 0x40000000

int main(int argc, char **argv)
{
    static const char *const kinds[] = {"plain",    "padding", "call", "branch", "jump",
                                        "indirect", "return",  "stop", "unknown"};
    const struct arch *arch = argc == 2 ? arch_of_machine(strtol(argv[1], NULL, 10)) : NULL;
    if (!arch)
        return 1;
    for (char line[80]; fgets(line, sizeof(line), stdin);) {
        uint8_t bytes[sizeof(line) / 2] = {0};
        for (size_t i = 0; line[2 * i] > '\n'; i++)
            bytes[i] = strtol((char[]){line[2 * i], line[2 * i + 1], '\0'}, NULL, 16);
        struct instruction it;
        if (!decoder_read(arch, reader_of(bytes, sizeof(bytes)), ADDRESS, &it))
            it = (struct instruction){.kind = INSTRUCTION_UNKNOWN};
        printf("%u %s %" PRIx64 "%s%s%s%s%s\n", it.size, kinds[it.kind], it.target,
               it.is_probeable ? " probeable" : "", it.writes_memory ? " stores" : "",
               it.is_vector ? " vector" : "", it.loads_exclusive ? " locks" : "",
               it.stores_exclusive ? " unlocks" : "");
    }
    return 0;
}
