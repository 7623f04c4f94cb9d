#include "runtime/dotnet/code.h"

void managed_code_free(struct managed_code *code)
{
    if (!code)
        return;
    free((char *)code->function.name);
    free((char *)code->function.file);
    vec_free(&code->lines);
    vec_free(&code->unwind_data);
    free(code);
}

size_t managed_code_memory(const struct managed_code *code)
{
    return sizeof(*code) + strlen(code->function.name ?: "") + strlen(code->function.file ?: "") +
           code->lines.capacity * sizeof(*code->lines.items) + code->unwind_data.capacity;
}
