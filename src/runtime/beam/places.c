#include "runtime/beam/places.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "runtime/beam/modules.h"

#define LINE_MASK ((1U << BEAM_LINE_BITS) - 1)
#define MAX_UTF8_SIZE 4
#define MAX_NAME (2 * MAX_BEAM_ATOM + sizeof("'':''/255"))

// What is kept of an address. The function's name and its file follow, as strings.
struct digest {
    struct beam_exit exit;
    uint32_t start_line, line;
};

struct whole_digest {
    struct digest head;
    char text[MAX_NAME + MAX_BEAM_PATH * MAX_UTF8_SIZE + 1];
};

static char *put_atom(char *out, const char *atom)
{
    bool is_plain = islower((uint8_t)*atom);
    for (const char *at = atom; is_plain && *at; at++)
        is_plain = isalnum((uint8_t)*at) || *at == '_' || *at == '@';
    const char *quote = is_plain ? "" : "'";
    return stpcpy(stpcpy(stpcpy(out, quote), atom), quote);
}

// As each language's own stack traces have it: `cart:total/1`, but `Cart.total/1` in Elixir.
static char *put_name(char *out, struct reader *atoms, uint8_t arity)
{
    char module[MAX_BEAM_ATOM + 1], name[sizeof(module)];
    recipe_read_text(atoms, module, sizeof(module));
    recipe_read_text(atoms, name, sizeof(name));
    const char *alias = text_after(module, "Elixir.");
    char *end = alias ? stpcpy(stpcpy(stpcpy(out, alias), "."), name)
                      : put_atom(stpcpy(put_atom(out, module), ":"), name);
    return end + snprintf(end, out + MAX_NAME - end, "/%u", arity);
}

// The result lies in `out`.
static struct reader digest_function(struct recipe_output *output, struct whole_digest *out)
{
    struct reader *reader = &output->reader;
    uint8_t arity = reader_u64(reader);
    uint32_t first = reader_u64(reader), location = reader_u64(reader);
    struct reader atoms = recipe_read_section(output), characters = recipe_read_section(output);
    char *end = put_name(out->text, &atoms, arity) + 1;
    for (size_t i = 0; i < MAX_BEAM_PATH && reader_left(&characters); i++)
        end = utf8_put_character(end, reader_u64(&characters) >> BEAM_INTEGER_TAG_BITS);
    *end++ = '\0';
    bool begins_in_file = !location || (first ^ location) <= LINE_MASK;
    out->head = (struct digest){.start_line = begins_in_file ? first & LINE_MASK : 0,
                                .line = location & LINE_MASK};
    reader->failed |= atoms.failed || characters.failed;
    return reader_of(out, end - (char *)out);
}

// Returns the address of the next instruction.
static uint64_t read_exit(struct reader *reader, enum beam_convention convention,
                          struct beam_exit *exit)
{
    struct beam_innermost innermost = {.convention = convention, .function = reader_u64(reader)};
    innermost.function_end = reader_u64(reader);
    innermost.address = reader_u64(reader);
    innermost.code = recipe_read_bytes(reader);
    *exit = beam_find_exit(&innermost);
    return innermost.address;
}

static uint32_t locate(struct frame_table *table, struct reader digest)
{
    struct digest head = {0};
    reader_copy(&digest, &head, sizeof(head));
    struct runtime_function function = {.name = reader_string(&digest),
                                        .start_line = head.start_line};
    const char *file = reader_string(&digest);
    function.file = *file ? file : NULL;
    return digest.failed ? INTERN_NONE
                         : frame_table_add(table, &(struct runtime_frame){&function, head.line}, 1);
}

static void read_new(struct recipe_output *output, struct frame_table *table,
                     enum beam_convention convention, uint64_t key, struct beam_address *out)
{
    uint64_t findings = reader_u64(&output->reader);
    struct whole_digest made;
    struct reader digest = {.failed = true};
    if (findings & BEAM_HAS_FUNCTION)
        digest = digest_function(output, &made);
    // A program has only so many calls, but a sample can interrupt it anywhere.
    bool is_call = !(findings & BEAM_HAS_CODE) ||
                   read_exit(&output->reader, convention, &out->exit) != out->address;
    if (output->reader.failed)
        return;
    made.head.exit = out->exit;
    out->location = locate(table, digest);
    if (is_call || out->location == INTERN_NONE)
        frame_table_remember(table, key, out->location);
    // Code may yet be loaded where there is none, and what could not be read may be there later.
    if (is_call && out->location != INTERN_NONE && !(findings & BEAM_LACKS_LINE) &&
        (!(findings & BEAM_HAS_CODE) || out->exit.base != BEAM_EXIT_UNKNOWN))
        recipe_keep_digest(output, key, digest);
}

struct beam_address beam_read_address(struct recipe_output *output, struct frame_table *table,
                                      enum beam_convention convention, bool is_innermost)
{
    struct beam_address out = {.address = reader_u64(&output->reader), .location = INTERN_NONE};
    uint64_t key;
    if (!out.address)
        return out;
    if (recipe_read_key(output, &key)) {
        read_new(output, table, convention, key, &out);
        return out;
    }
    bool is_recalled = frame_table_recall(table, key, &out.location);
    if (is_recalled && out.location != INTERN_NONE && !is_innermost)
        return out;
    struct reader digest = recipe_find_digest(output, key);
    if (digest.failed) {
        output->reader.failed |= !is_recalled;
        return out;
    }
    if (!is_recalled || out.location == INTERN_NONE) {
        out.location = locate(table, digest);
        frame_table_remember(table, key, out.location);
    }
    reader_copy(&digest, &out.exit, sizeof(out.exit));
    return out;
}
