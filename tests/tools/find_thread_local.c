// Usage: find_thread_local FILE PID BIAS THREAD_POINTER KEY
// Prints where recipes find a thread's `variable`, by its symbol and by `get_variable()`, and the
// thread's value for a key.
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>

#include "../unit/runtime/simulation.h"
#include "runtime/recipe/thread_local.h"

static pid_t pid;

static bool read_process(void *out, size_t size, uint64_t address)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    struct iovec local = {out, size}, remote = {(void *)address, size};
    return process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

int main(int count, char **arguments)
{
    struct elf_file *file =
        count == 6 ? elf_file_open(open(arguments[1], O_RDONLY | O_CLOEXEC), NULL) : NULL;
    AUTO_FREE struct symbol_match *match = file ? symbol_match_find(file, "get_variable \n") : NULL;
    if (!match)
        return 2;
    pid = strtol(arguments[2], NULL, 0);
    const struct tls_place places[] = {tls_place_of_symbol(file, "variable"),
                                       tls_place_of_getter(file, match->lookup.symbols[0].address)};
    for (size_t i = 0; i <= ARRAY_SIZE(places); i++) {
        struct recipe *recipe = recipe_new();
        struct recipe_label absent = recipe_label(recipe);
        struct recipe_value key = recipe_number(strtoull(arguments[5], NULL, 0));
        recipe_emit(recipe,
                    i < ARRAY_SIZE(places)
                        ? recipe_thread_local(recipe, &places[i], match->lookup.is_musl, absent)
                        : recipe_thread_specific(recipe, key, match->lookup.is_musl, absent));
        recipe_place(recipe, absent);
        struct simulation *simulation = simulation_new(recipe, strtoull(arguments[3], NULL, 0));
        simulation->read = read_process;
        simulation->machine.values[INPUT_THREAD_POINTER] = strtoull(arguments[4], NULL, 0);
        simulation_run(simulation);
        struct recipe_output output = recipe_output_open(&simulation->plan, &simulation->sample);
        printf("%llu\n", (unsigned long long)reader_u64(&output.reader));
        recipe_output_close(&output, NULL, false);
        simulation_free(simulation);
    }
    elf_file_free(file);
    return 0;
}
