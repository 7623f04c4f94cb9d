// Runs a script in a coroutine of its own, on a second thread. Usage: lua_host SCRIPT ARGUMENT...
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void *host_thread(void *data)
{
    char **arguments = data;
    lua_State *universe = luaL_newstate();
    luaL_openlibs(universe);
    lua_newtable(universe);
    for (int i = 0; arguments[i]; i++) {
        lua_pushstring(universe, arguments[i]);
        lua_rawseti(universe, -2, i);
    }
    lua_setglobal(universe, "arg");
    lua_State *coroutine = lua_newthread(universe);
#if LUA_VERSION_NUM == 504
    int status = luaL_loadfile(coroutine, *arguments) ?: lua_resume(coroutine, NULL, 0, &(int){0});
#else
    int status = luaL_loadfile(coroutine, *arguments) ?: lua_resume(coroutine, 0);
#endif
    if (status)
        fprintf(stderr, "%s\n", lua_tostring(coroutine, -1));
    exit(status);
}

int main(int count, char **arguments)
{
    pthread_t thread;
    return count < 2 || pthread_create(&thread, NULL, host_thread, arguments + 1) ||
           pthread_join(thread, NULL);
}
