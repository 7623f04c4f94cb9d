-- Has luacheck check its own parser. Usage: lua luacheck_work.lua SECONDS [SHARES]
-- With SHARES, LuaJIT's own profiler writes each function's total share there.
local root = "/usr/share/lua/5.1/"
package.path = root .. "?.lua;" .. root .. "?/init.lua"
local luacheck = require("luacheck")
local text = assert(io.open(root .. "luacheck/parser.lua")):read("*a")

local totals, all = {}, 0
local function count(thread, samples)
  local seen = {}
  for level = 0, math.huge do
    local info = debug.getinfo(thread, level, "S")
    if not info then break end
    seen[info.source:sub(2) .. ":" .. info.linedefined] = true
  end
  for place in pairs(seen) do totals[place] = (totals[place] or 0) + samples end
  all = all + samples
end

if arg[2] then require("jit.profile").start("fi4", count) end
repeat
  assert(luacheck.check_strings({ text }).fatals == 0)
until os.clock() > tonumber(arg[1])
if arg[2] then
  require("jit.profile").stop()
  local shares = assert(io.open(arg[2], "w"))
  for place, total in pairs(totals) do shares:write(place, " ", total / all, "\n") end
  shares:close()
end
