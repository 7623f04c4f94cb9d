"""Python calls Lua, which calls Python. Usage: lua_in_python.py LIBRARY SCRIPT SECONDS [deep]

With `deep` it goes round once more, below an argument that is larger than any copy of a stack.
"""

import ctypes
import sys
import time

lua = ctypes.CDLL(sys.argv[1])
lua.luaL_newstate.restype = ctypes.c_void_p
state = ctypes.c_void_p(lua.luaL_newstate())
LUAJIT_GLOBALS = -10002


class Ballast(ctypes.Structure):
    _fields_ = [("words", ctypes.c_long * 150_000)]


ballast = [Ballast() for _ in sys.argv[4:]]


def host_spin(rounds=20000):
    while rounds:
        rounds -= 1


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
def host_inner(_):
    if ballast:
        argument = ballast.pop()
        assert lua.luaL_loadfilex(state, sys.argv[2].encode(), None) == 0
        assert lua.lua_pcallk(state, 0, 0, 0, None, None, argument) == 0
        ballast.append(argument)
    host_spin()
    return 0


def host_outer(call):
    end = time.process_time() + float(sys.argv[3])
    while time.process_time() < end:
        lua.lua_pushvalue(state, -1)
        assert call(state, 0, 0, 0, None, None) == 0
        host_spin()


lua.luaL_openlibs(state)
lua.lua_pushcclosure(state, host_inner, 0)
is_luajit = hasattr(lua, "luaJIT_setmode")
if is_luajit:
    lua.lua_setfield(state, LUAJIT_GLOBALS, b"call_host")
else:
    lua.lua_setglobal(state, b"call_host")
assert lua.luaL_loadfilex(state, sys.argv[2].encode(), None) == 0
host_outer(lua.lua_pcall if is_luajit else lua.lua_pcallk)
