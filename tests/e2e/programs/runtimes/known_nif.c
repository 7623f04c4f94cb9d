// The native functions of known_erlang.erl.
#include <erl_nif.h>
#include <unistd.h>

__attribute__((noinline)) static void burn_in_c(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
}

static ERL_NIF_TERM burn(ErlNifEnv *env, int count, const ERL_NIF_TERM *arguments)
{
    (void)arguments;
    burn_in_c();
    return enif_make_int(env, count);
}

static ERL_NIF_TERM sleep_in_c(ErlNifEnv *env, int count, const ERL_NIF_TERM *arguments)
{
    unsigned microseconds = 0;
    enif_get_uint(env, arguments[0], &microseconds);
    usleep(microseconds);
    return enif_make_int(env, count);
}

static ErlNifFunc functions[] = {
    {"burn", 0, burn, 0},
    {"burn_dirty", 0, burn, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"sleep", 1, sleep_in_c, ERL_NIF_DIRTY_JOB_IO_BOUND},
};

ERL_NIF_INIT(known_erlang, functions, NULL, NULL, NULL, NULL)
