#include "symbol/mini_debug.h"

#include <lzma.h>

#include "base/buffer.h"

// It holds only function names, a few MiB for the largest programs.
#define MAX_SIZE (128 * MIB)
#define MAX_DECODER_MEMORY (128 * MIB)
#define STEP_SIZE (64 * KIB)

static bool inflate_xz(struct reader packed, struct buffer *out)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, MAX_DECODER_MEMORY, 0);
    stream.next_in = packed.data;
    stream.avail_in = reader_left(&packed);
    while (result == LZMA_OK && out->size < MAX_SIZE) {
        stream.next_out = buffer_extend(out, STEP_SIZE);
        stream.avail_out = STEP_SIZE;
        result = lzma_code(&stream, LZMA_FINISH);
        buffer_truncate(out, stream.total_out);
    }
    lzma_end(&stream);
    return result == LZMA_STREAM_END;
}

bool mini_debug_open(struct mini_debug *mini, const struct elf_file *outer)
{
    GElf_Shdr header;
    AUTO_BUFFER bytes = {0};
    if (!elf_file_find_section(outer, ".gnu_debugdata", &header) ||
        !inflate_xz(elf_file_section_bytes(outer, &header), &bytes) || !bytes.size)
        return false;
    mini->file = elf_file_from_memory(bytes.data, bytes.size, NULL);
    mini->bytes = buffer_take(&bytes);
    return mini->file;
}

void mini_debug_free(struct mini_debug *mini)
{
    elf_file_freep(&mini->file);
    free(mini->bytes);
}
