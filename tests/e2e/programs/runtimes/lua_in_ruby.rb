# Ruby calls Lua 5.4, which calls Ruby. Usage: lua_in_ruby.rb LIBRARY SCRIPT SECONDS
require "fiddle/import"

module Lua
  extend Fiddle::Importer
  dlload ARGV[0]
  extern "void *luaL_newstate()"
  extern "int luaL_loadfilex(void *, char *, char *)"
  extern "void lua_pushcclosure(void *, void *, int)"
  extern "void lua_setglobal(void *, char *)"
  extern "void lua_pushvalue(void *, int)"
  extern "int lua_pcallk(void *, int, int, int, void *, void *)"
end

def host_spin(rounds = 40_000)
  rounds -= 1 while rounds > 0
  0
end

def host_inner = host_spin

def host_outer(state)
  until Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) > ARGV[2].to_f
    Lua.lua_pushvalue(state, -1)
    abort unless Lua.lua_pcallk(state, 0, 0, 0, nil, nil) == 0
    host_spin
  end
end

state = Lua.luaL_newstate
callback = Fiddle::Closure::BlockCaller.new(Fiddle::TYPE_INT, [Fiddle::TYPE_VOIDP]) { host_inner }
Lua.lua_pushcclosure(state, callback, 0)
Lua.lua_setglobal(state, "call_host")
abort unless Lua.luaL_loadfilex(state, ARGV[1], nil) == 0
host_outer(state)
