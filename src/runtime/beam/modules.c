#include "runtime/beam/modules.h"

#define WORD 8
#define SMALLEST_PAGE 4096
// The largest block of memory that the JIT asks for.
#define MAX_BLOCK_SIZE (64 * MIB)
// Nearly always enough to find a way out of the function.
#define MAX_COPIED_CODE (4 * KIB)

// Variables for what is found of an address.
struct found {
    struct recipe_value function, function_end, module, name, arity;
    struct recipe_value first_location, location, file, file_key;
};

// Nothing in the VM counts how often code was freed. But only one process may free it, and that
// counts its own reductions whenever it pauses. Until then, the top of its heap moves on, and other
// code can take the place only under another index.
static struct recipe_value find_era(struct recipe *recipe, const struct beam_layout *layout,
                                    const struct beam_globals *globals, struct recipe_value index)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value era = recipe_variable(recipe, index);
    struct recipe_value purger = recipe_load_word(recipe, globals->purger, 0);
    recipe_if(recipe, purger, RECIPE_EQUAL, 0, done);
    struct recipe_value reductions = recipe_load_word(
        recipe, purger, layout->process_resumes_at + BEAM_PROCESS_REDUCTIONS_AFTER_RESUMES_AT);
    struct recipe_value heap_top = recipe_load_word(recipe, purger, BEAM_PROCESS_HEAP_TOP);
    recipe_set(recipe, era, recipe_hash(recipe, recipe_hash(recipe, index, reductions), heap_top));
    recipe_place(recipe, done);
    return era;
}

struct beam_modules beam_modules_open(struct recipe *recipe, const struct beam_layout *layout,
                                      const struct beam_globals *globals)
{
    struct beam_modules modules = {.recipe = recipe, .layout = layout};
    struct recipe_value index = recipe_load(recipe, 4, globals->code_index, 0);
    struct recipe_value active =
        recipe_add(recipe, globals->ranges, recipe_multiply(recipe, index, BEAM_RANGES_SIZE));
    modules.ranges = recipe_load_word(recipe, active, 0);
    modules.count = recipe_load_word(recipe, active, BEAM_RANGES_COUNT);
    modules.lowest = recipe_load_word(recipe, modules.ranges, 0);
    struct recipe_value size = recipe_multiply(recipe, modules.count, BEAM_RANGE_SIZE);
    struct recipe_value highest =
        recipe_load_word(recipe, recipe_add(recipe, modules.ranges, size), -WORD);
    modules.span = recipe_subtract(recipe, highest, modules.lowest);
    modules.era = find_era(recipe, layout, globals, index);
    modules.atoms = globals->atoms;
    modules.has_function = recipe_variable(recipe, 0);
    modules.start = recipe_variable(recipe, 0);
    modules.size = recipe_variable(recipe, 0);
    modules.alias = recipe_variable(recipe, 0);
    modules.may_seek_alias = recipe_variable(recipe, 1);
    return modules;
}

// In a sorted array: the last entry whose first word is at most the key, or else the first.
static struct recipe_value search(struct recipe *recipe, struct recipe_value array,
                                  struct recipe_value count, size_t entry_size,
                                  struct recipe_value key)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value entry = recipe_variable(recipe, array);
    struct recipe_value left = recipe_variable(recipe, count);
    struct recipe_label each = recipe_here(recipe);
    recipe_if(recipe, left, RECIPE_AT_MOST, 1, done);
    struct recipe_value half = recipe_shift_right(recipe, left, 1);
    recipe_set(recipe, left, recipe_subtract(recipe, left, half));
    struct recipe_value offset = recipe_multiply(recipe, half, entry_size);
    recipe_if(recipe, recipe_load_word(recipe, entry, offset), RECIPE_ABOVE, key, each);
    recipe_set(recipe, entry, recipe_add(recipe, entry, offset));
    recipe_goto(recipe, each);
    recipe_place(recipe, done);
    return entry;
}

static struct recipe_value readable(const struct beam_modules *modules, struct recipe_value address)
{
    return recipe_add(modules->recipe, address, modules->alias);
}

// Goes on if the module's header can be read through the alias: it then points into the module.
static void check_alias(const struct beam_modules *modules, struct recipe_label wrong)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_label former = recipe_on_fault(recipe, wrong);
    struct recipe_value first = recipe_load_word(recipe, readable(modules, modules->start),
                                                 modules->layout->module_functions);
    recipe_on_fault(recipe, former);
    recipe_if(recipe, recipe_subtract(recipe, first, modules->start), RECIPE_AT_LEAST,
              modules->size, wrong);
}

// The JIT maps each block twice, and writes to the mapping that is not run. So a table that the VM
// has never read is in no page table at its own address, and BPF cannot fault it in. The kernel
// mostly puts the other mapping just below.
static void seek_alias(const struct beam_modules *modules, struct recipe_label found)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_label none = recipe_label(recipe);
    recipe_if(recipe, modules->may_seek_alias, RECIPE_EQUAL, 0, none);
    recipe_if(recipe, modules->alias, RECIPE_NOT_EQUAL, 0, none);
    for (uint64_t size = modules->layout->first_block_size; size <= MAX_BLOCK_SIZE; size *= 2) {
        struct recipe_label wrong = recipe_label(recipe);
        recipe_set(recipe, modules->alias, -size);
        check_alias(modules, wrong);
        recipe_goto(recipe, found);
        recipe_place(recipe, wrong);
    }
    recipe_set(recipe, modules->alias, 0);
    recipe_set(recipe, modules->may_seek_alias, 0);
    recipe_place(recipe, none);
}

static void find_module(const struct beam_modules *modules, struct recipe_value address,
                        struct recipe_label none)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_label other_block = recipe_label(recipe), done = recipe_label(recipe);
    recipe_if(recipe, recipe_subtract(recipe, address, modules->start), RECIPE_BELOW, modules->size,
              done);
    struct recipe_value range =
        search(recipe, modules->ranges, modules->count, BEAM_RANGE_SIZE, address);
    struct recipe_value start = recipe_load_word(recipe, range, 0);
    struct recipe_value size =
        recipe_subtract(recipe, recipe_load_word(recipe, range, WORD), start);
    recipe_if(recipe, recipe_subtract(recipe, address, start), RECIPE_AT_LEAST, size, none);
    recipe_set(recipe, modules->start, start);
    recipe_set(recipe, modules->size, size);
    recipe_if(recipe, modules->alias, RECIPE_EQUAL, 0, done);
    check_alias(modules, other_block);
    recipe_goto(recipe, done);
    recipe_place(recipe, other_block);
    recipe_set(recipe, modules->alias, 0);
    recipe_place(recipe, done);
}

// Returns the function's offset in the module's table of them.
static struct recipe_value find_function(const struct beam_modules *modules,
                                         struct recipe_value address, const struct found *found,
                                         struct recipe_label none)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_value header = readable(modules, modules->start);
    struct recipe_value table = recipe_add(recipe, header, modules->layout->module_functions);
    struct recipe_value entry =
        search(recipe, table, recipe_load_word(recipe, header, 0), WORD, address);
    struct recipe_value function = recipe_load_word(recipe, entry, 0);
    recipe_set(recipe, found->function_end, recipe_load_word(recipe, entry, WORD));
    // The frames of a traced call point at what precedes a function's code. One byte before such a
    // pointer lies in the previous function.
    recipe_if(recipe, address, RECIPE_BELOW, recipe_add(recipe, function, BEAM_FUNCTION_CODE),
              none);
    recipe_if(recipe, recipe_add(recipe, address, 1), RECIPE_AT_LEAST, found->function_end, none);
    struct recipe_value info = readable(modules, function);
    recipe_set(recipe, found->module, recipe_load_word(recipe, info, BEAM_FUNCTION_MODULE));
    recipe_set(recipe, found->name, recipe_load_word(recipe, info, BEAM_FUNCTION_NAME));
    recipe_set(recipe, found->arity, recipe_load(recipe, 1, info, BEAM_FUNCTION_ARITY));
    recipe_set(recipe, found->function, function);
    return recipe_subtract(recipe, entry, table);
}

// `item` points into the table of addresses, which is parallel to that of locations.
static struct recipe_value load_location(const struct beam_modules *modules,
                                         struct recipe_value lines, struct recipe_value item)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_value size = recipe_load(recipe, 4, lines, BEAM_LINES_LOCATION_SIZE);
    struct recipe_value first = recipe_load_word(recipe, lines, BEAM_LINES_FUNCTIONS);
    struct recipe_value index =
        recipe_calculate(recipe, recipe_subtract(recipe, item, first), RECIPE_DIVIDE, WORD);
    struct recipe_value locations = recipe_load_word(recipe, lines, BEAM_LINES_LOCATIONS);
    struct recipe_value location =
        recipe_load(recipe, 4, readable(modules, locations), recipe_multiply(recipe, index, size));
    struct recipe_value limit = recipe_shift_left(recipe, 1, recipe_multiply(recipe, size, 8));
    return recipe_and(recipe, location, recipe_subtract(recipe, limit, 1));
}

// A file's name is a list among the module's literals, whose address another module may get. One
// with the same key also has the same code and name, and was compiled with as many options.
static struct recipe_value make_file_key(const struct beam_modules *modules,
                                         struct recipe_value file)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_value header = readable(modules, modules->start);
    struct recipe_value md5 = recipe_load_word(
        recipe, header, modules->layout->module_functions - BEAM_MODULE_MD5_BEFORE_FUNCTIONS);
    struct recipe_value key =
        recipe_hash(recipe, file, recipe_load_word(recipe, readable(modules, md5), 0));
    return recipe_hash(recipe, key, recipe_load_word(recipe, header, BEAM_MODULE_COMPILE_SIZE));
}

static void find_line(const struct beam_modules *modules, struct recipe_value address,
                      struct recipe_value function_offset, const struct found *found)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_label has_file = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value table =
        recipe_load_word(recipe, readable(modules, modules->start), BEAM_MODULE_LINES);
    recipe_if(recipe, table, RECIPE_EQUAL, 0, done);
    struct recipe_value lines = readable(modules, table);
    struct recipe_value bounds = recipe_add(recipe, lines, function_offset);
    struct recipe_value first = recipe_load_word(recipe, bounds, BEAM_LINES_FUNCTIONS);
    struct recipe_value end = recipe_load_word(recipe, bounds, BEAM_LINES_FUNCTIONS + WORD);
    recipe_if(recipe, first, RECIPE_AT_LEAST, end, done);
    struct recipe_value count =
        recipe_calculate(recipe, recipe_subtract(recipe, end, first), RECIPE_DIVIDE, WORD);
    struct recipe_value item = search(recipe, readable(modules, first), count, WORD, address);
    struct recipe_value first_location = load_location(modules, lines, first);
    struct recipe_value location =
        load_location(modules, lines, recipe_subtract(recipe, item, modules->alias));

    struct recipe_value with_file = recipe_variable(recipe, location);
    recipe_if(recipe, location, RECIPE_NOT_EQUAL, 0, has_file);
    recipe_set(recipe, with_file, first_location);
    recipe_if(recipe, with_file, RECIPE_EQUAL, 0, done);
    recipe_place(recipe, has_file);
    struct recipe_value files = recipe_load_word(recipe, lines, BEAM_LINES_FILES);
    struct recipe_value number = recipe_shift_right(recipe, with_file, BEAM_LINE_BITS);
    struct recipe_value file =
        recipe_load_word(recipe, readable(modules, files), recipe_multiply(recipe, number, WORD));
    recipe_set(recipe, found->file_key, make_file_key(modules, file));
    recipe_set(recipe, found->file, file);
    recipe_set(recipe, found->first_location, first_location);
    recipe_set(recipe, found->location, location);
    recipe_place(recipe, done);
}

// Returns the findings, or goes to `none`.
static struct recipe_value find_place(const struct beam_modules *modules,
                                      struct recipe_value address, const struct found *found,
                                      struct recipe_label none)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_label faulted = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value findings = recipe_variable(recipe, BEAM_HAS_FUNCTION);
    find_module(modules, address, none);
    struct recipe_label again = recipe_here(recipe), former = recipe_on_fault(recipe, faulted);
    find_line(modules, address, find_function(modules, address, found, none), found);
    recipe_on_fault(recipe, former);
    recipe_goto(recipe, done);

    recipe_place(recipe, faulted);
    seek_alias(modules, again);
    recipe_set(recipe, findings, BEAM_HAS_FUNCTION | BEAM_LACKS_LINE);
    recipe_if(recipe, found->function, RECIPE_NOT_EQUAL, 0, done);
    recipe_stop(recipe, RECIPE_GAVE_UP);
    recipe_place(recipe, done);
    return findings;
}

static void copy_atom(const struct beam_modules *modules, struct recipe_value term)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_value index = recipe_shift_right(recipe, term, BEAM_ATOM_TAG_BITS);
    struct recipe_value high = recipe_shift_right(recipe, index, BEAM_ATOM_PAGE_BITS);
    struct recipe_value low = recipe_and(recipe, index, (1 << BEAM_ATOM_PAGE_BITS) - 1);
    struct recipe_value pages = recipe_load_word(recipe, modules->atoms, BEAM_ATOM_PAGES);
    struct recipe_value page = recipe_load_word(recipe, pages, recipe_multiply(recipe, high, WORD));
    struct recipe_value atom = recipe_load_word(recipe, page, recipe_multiply(recipe, low, WORD));
    struct recipe_value length = recipe_load(recipe, 2, atom, BEAM_ATOM_LENGTH);
    struct recipe_value name = recipe_load_word(recipe, atom, BEAM_ATOM_NAME);
    struct recipe_value bytes = recipe_variable(recipe, name);
    if (modules->layout->has_binary_atoms) {
        struct recipe_label copy = recipe_label(recipe);
        struct recipe_value binary = recipe_subtract(recipe, name, BEAM_TAG_BOXED);
        recipe_set(recipe, bytes, recipe_add(recipe, binary, BEAM_HEAP_BINARY_BYTES));
        recipe_if(recipe, length, RECIPE_AT_MOST, BEAM_MAX_HEAP_BINARY, copy);
        struct recipe_value base = recipe_load_word(recipe, binary, BEAM_SUB_BINARY_BASE);
        recipe_set(recipe, bytes, recipe_and(recipe, base, ~(uint64_t)BEAM_TAG_MASK));
        recipe_place(recipe, copy);
    }
    recipe_emit_bytes(recipe, bytes, length, MAX_BEAM_ATOM);
}

static void copy_file(struct recipe *recipe, const struct found *found)
{
    struct recipe_label done = recipe_label(recipe);
    recipe_begin_kept_section(recipe, found->file_key);
    struct recipe_value left = recipe_variable(recipe, MAX_BEAM_PATH);
    struct recipe_label each = recipe_here(recipe);
    recipe_if(recipe, recipe_and(recipe, found->file, BEAM_TAG_MASK), RECIPE_NOT_EQUAL,
              BEAM_TAG_LIST, done);
    recipe_emit(recipe, recipe_load_word(recipe, found->file, -BEAM_TAG_LIST));
    recipe_set(recipe, found->file, recipe_load_word(recipe, found->file, WORD - BEAM_TAG_LIST));
    recipe_set(recipe, left, recipe_subtract(recipe, left, 1));
    recipe_if(recipe, left, RECIPE_NOT_EQUAL, 0, each);
    recipe_place(recipe, done);
    recipe_end_section(recipe);
}

static void copy_code(const struct beam_modules *modules, const struct found *found,
                      struct recipe_value address)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_label shorter = recipe_label(recipe), empty = recipe_label(recipe);
    struct recipe_label done = recipe_label(recipe);
    recipe_emit(recipe, found->function);
    recipe_emit(recipe, found->function_end);
    recipe_emit(recipe, address);
    struct recipe_value from = readable(modules, address);
    struct recipe_label former = recipe_on_fault(recipe, shorter);
    recipe_emit_bytes(recipe, from, recipe_subtract(recipe, found->function_end, address),
                      MAX_COPIED_CODE);
    recipe_goto(recipe, done);
    recipe_place(recipe, shorter);
    recipe_on_fault(recipe, empty);
    struct recipe_value offset = recipe_and(recipe, address, SMALLEST_PAGE - 1);
    recipe_emit_bytes(recipe, from, recipe_subtract(recipe, SMALLEST_PAGE, offset),
                      MAX_COPIED_CODE);
    recipe_on_fault(recipe, former);
    recipe_goto(recipe, done);
    recipe_place(recipe, empty);
    recipe_emit(recipe, 0);
    recipe_place(recipe, done);
}

static void copy_place(const struct beam_modules *modules, struct recipe_value address,
                       struct recipe_value resumes_at, struct recipe_label none)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_label emit = recipe_label(recipe), done = recipe_label(recipe);
    struct found found;
    struct recipe_value *variables[] = {&found.function, &found.function_end, &found.module,
                                        &found.name,     &found.arity,        &found.first_location,
                                        &found.location, &found.file,         &found.file_key};
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        *variables[i] = recipe_variable(recipe, 0);
    struct recipe_value findings = find_place(modules, address, &found, none);
    recipe_if(recipe, modules->has_function, RECIPE_NOT_EQUAL, 0, emit);
    recipe_set(recipe, findings, recipe_add(recipe, findings, BEAM_HAS_CODE));
    recipe_place(recipe, emit);
    recipe_emit(recipe, findings);
    recipe_emit(recipe, found.arity);
    recipe_emit(recipe, found.first_location);
    recipe_emit(recipe, found.location);
    // An atom is never freed.
    recipe_begin_kept_section(recipe, recipe_hash(recipe, found.module, found.name));
    copy_atom(modules, found.module);
    copy_atom(modules, found.name);
    recipe_end_section(recipe);
    copy_file(recipe, &found);
    recipe_if(recipe, modules->has_function, RECIPE_NOT_EQUAL, 0, done);
    copy_code(modules, &found, resumes_at);
    recipe_place(recipe, done);
}

void beam_modules_copy_frame(const struct beam_modules *modules, struct recipe_value address,
                             struct recipe_value resumes_at)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_label none = recipe_label(recipe);
    struct recipe_label has_key = recipe_label(recipe), found = recipe_label(recipe);
    struct recipe_label done = recipe_label(recipe);
    recipe_if(recipe, recipe_subtract(recipe, address, modules->lowest), RECIPE_AT_LEAST,
              modules->span, none);
    recipe_emit(recipe, address);
    struct recipe_value key = recipe_hash(recipe, modules->era, address);
    recipe_if(recipe, modules->has_function, RECIPE_NOT_EQUAL, 0, has_key);
    recipe_set(recipe, key, recipe_hash(recipe, key, resumes_at));
    recipe_place(recipe, has_key);
    recipe_if_known(recipe, key, found);
    copy_place(modules, address, resumes_at, none);
    recipe_goto(recipe, found);
    recipe_place(recipe, none);
    recipe_emit(recipe, 0);
    recipe_goto(recipe, done);
    recipe_place(recipe, found);
    recipe_set(recipe, modules->has_function, 1);
    recipe_place(recipe, done);
}
