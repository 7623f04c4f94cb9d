
#include "base/file.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/text.h"
#include "cli/command.h"
#include "profile/display.h"
#include "profile/pprof.h"
#include "report/file_name.h"
#include "symbol/kernel_images.h"
#include "worker/client/catalog.h"
#include "worker/client/debuginfod_option.h"

// A whole host's profile can have hundreds of files that are not here.
#define MAX_FILES_TO_MENTION 10
#define KERNEL_MAPPING "[kernel.kallsyms]_stext"

struct settings {
    char *output;
    enum symbols_level symbols;
    string_list debug_dirs, debuginfod_urls;
};

struct tally {
    size_t wanted, named, missing_files;
};

static const struct option_spec options[] = {
    {"output", 'o', OPTION_TEXT, offsetof(struct settings, output), "FILE",
     .help = "where the named profile goes; it may be the input, and - is standard output",
     .check = file_name_check_pprof},
    {"debug-dir", 0, OPTION_LIST, offsetof(struct settings, debug_dirs), "DIR",
     .help = "a folder with binaries or debug files, under any names; repeatable",
     .check = command_check_directory},
    DEBUGINFOD_OPTION(offsetof(struct settings, debuginfod_urls)),
    {"symbols", 0, OPTION_CHOICE, offsetof(struct settings, symbols), NULL, "full",
     "full adds source lines and inlined calls to the names",
     .choices = (const char *const[]){"full", "names", NULL}},
    {0},
};

typedef VEC(uint32_t) location_list;

// An array to free: for each mapping, its locations that have no name yet.
static location_list *list_unnamed(const struct profile *profile)
{
    location_list *lists = xcalloc(profile->mappings.count + 1, sizeof(*lists));
    for (uint32_t id = 1; id <= profile->locations.count; id++) {
        const struct profile_location *location = profile_location(profile, id);
        if (!location->mapping || profile_location_has_name(profile, location))
            continue;
        const struct profile_mapping *mapping = profile_mapping(profile, location->mapping);
        if (location->address >= mapping->start && location->address < mapping->limit)
            vec_push(&lists[location->mapping], id);
    }
    return lists;
}

static void ignore_symbol(UNUSED void *context, UNUSED const struct kallsyms_line *symbol)
{
}

// False unless this host runs that very kernel, and shows its addresses.
static bool name_from_kallsyms(struct profile *profile, struct profile_mapping *mapping,
                               const location_list *locations)
{
    struct kernel_images *images = kernel_images_new("", ignore_symbol, NULL);
    const struct kernel_image *kernel = kernel_images_core(images);
    char id[2 * MAX_BUILD_ID_SIZE + 1] = "", name[KALLSYMS_NAME_SIZE];
    if (kernel)
        text_hex(id, kernel->build_id.bytes, kernel->build_id.size);
    bool is_same = kernel && text_equal(id, profile_string(profile, mapping->build_id));
    for (size_t i = 0; is_same && i < locations->count; i++) {
        uint64_t offset = profile_location(profile, locations->items[i])->address - mapping->start;
        if (!kallsyms_table_find(&kernel->functions, kernel->start + offset, name))
            continue;
        string_id text = profile_add_string(profile, name);
        struct profile_function function = {.name = text, .system_name = text};
        struct profile_line line = {.function = profile_add_function(profile, function)};
        profile_set_lines(profile, locations->items[i], &line, 1);
        mapping->has_functions = true;
    }
    kernel_images_free(images);
    return is_same;
}

static void name_mapping(struct namer *namer, struct catalog *catalog, struct profile *profile,
                         uint32_t id, const location_list *locations, struct tally *tally)
{
    struct profile_mapping *mapping = profile_mapping(profile, id);
    const char *path = profile_string(profile, mapping->filename);
    bool is_kernel = text_equal(path, KERNEL_MAPPING);
    tally->wanted += locations->count;
    // Modules, BPF programs and JITed code have no file that their addresses could be offsets in.
    bool is_virtual = *path == '[' && !is_kernel && !text_equal(path, "[vdso]");
    if (is_virtual || (*path != '/' && !mapping->build_id))
        return;
    struct error error;
    struct naming_file file;
    if (catalog_find(catalog, profile, mapping, &file, &error) == 0) {
        file.is_kernel = is_kernel;
        namer_name(namer, profile, id, &file, locations->items, NULL, locations->count);
        close(file.fd);
    } else if (!(is_kernel && name_from_kallsyms(profile, mapping, locations)) &&
               tally->missing_files++ < MAX_FILES_TO_MENTION) {
        log_message("no names for %s: %s", path, error.text);
    }
    VEC_FOREACH (location, locations)
        tally->named += profile_location_has_name(profile, profile_location(profile, *location));
}

static struct tally name_profile(struct profile *profile, const struct settings *settings)
{
    struct namer_options wishes = {settings->symbols, &settings->debug_dirs,
                                   &settings->debuginfod_urls, .waits_for_downloads = true};
    CLEANUP(namer_freep) struct namer *namer = namer_new(&wishes);
    CLEANUP(catalog_freep) struct catalog *catalog = catalog_new(namer, &settings->debug_dirs);
    AUTO_FREE location_list *unnamed = list_unnamed(profile);
    struct tally tally = {0};
    for (uint32_t id = 1; id <= profile->mappings.count; id++) {
        if (unnamed[id].count)
            name_mapping(namer, catalog, profile, id, &unnamed[id], &tally);
        vec_free(&unnamed[id]);
    }
    if (tally.missing_files > MAX_FILES_TO_MENTION)
        log_message("nor for %zu more files", tally.missing_files - MAX_FILES_TO_MENTION);
    return tally;
}

static int run(void *context, const struct arguments *arguments, char **argv)
{
    const struct settings *settings = context;
    if (arguments->operands.count != 1 || arguments->after_dashes)
        return command_misused(argv[0], "name one profile to read");
    if (!settings->output)
        return command_misused(argv[0], "name the file to write with -o FILE");
    if (text_equal(settings->output, "-") && isatty(STDOUT_FILENO))
        return command_misused(argv[0], "a profile is binary, so send it to a file or a pipe");

    struct error error;
    CLEANUP(profile_freep)
    struct profile *profile = pprof_read_file(arguments->operands.items[0], &error);
    CLEANUP(output_file_freep)
    struct output_file *output =
        profile ? output_file_open(settings->output, OUTPUT_MODE, &error) : NULL;
    if (!output)
        return command_failed(&error);
    struct tally tally = name_profile(profile, settings);
    output_file_give_to_caller(output);
    if (pprof_write(profile, output_file_fd(output), &error) < 0 ||
        output_file_commit(output, &error) < 0)
        return command_failed(&error);
    log_message("named %zu of %zu unnamed addresses", tally.named, tally.wanted);
    return EXIT_DONE;
}

const struct command symbolize_command = {
    .name = "symbolize",
    .summary = "add names to a profile that was recorded without them",
    .usage = "FILE -o FILE [FLAGS]",
    .description =
        "Names the addresses of a pprof profile that have no name yet, and keeps all else.\n"
        "Files are matched by build ID: below each --debug-dir, at their recorded paths, and in\n"
        "/usr/lib/debug. A debug file is enough without its binary.",
    .examples = "  sudo profd record --symbols none -o raw.pb.gz -p 1234\n"
                "  profd symbolize raw.pb.gz -o named.pb.gz --debug-dir ~/release/debug\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
