// Any bytes as an object and as unwind data that a JIT has registered.
#include "fuzz.h"
#include "object/code_listing.h"
#include "worker/sandboxed/code_lister.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER bundle = {0};
    for (uint64_t kind = CODE_PART_OBJECT; kind <= CODE_PART_EH_FRAME; kind++) {
        struct code_part part = {.kind = kind, .address = MIB, .size = size};
        char *out = memset(buffer_extend(&bundle, code_part_size(size)), 0, code_part_size(size));
        memcpy(mempcpy(out, &part, sizeof(part)), data, size);
    }
    AUTO_BUFFER out = {0};
    code_lister_list(reader_of(bundle.data, bundle.size), &out);
    struct reader listing = reader_of(out.data, out.size);
    for (uint64_t kind = CODE_PART_OBJECT; kind <= CODE_PART_EH_FRAME; kind++) {
        struct listed_part part;
        REQUIRE(reader_copy(&listing, &part, sizeof(part)));
        while (part.function_count--) {
            reader_bytes(&listing, sizeof(struct listed_function));
            reader_string(&listing);
        }
    }
    REQUIRE(!listing.failed && !reader_left(&listing));
    return 0;
}
