-- A service for Lua 5.4 and LuaJIT: each line of input says how many pieces of work to do.
local function encode(value)
  if type(value) ~= "table" then return string.format("%q", tostring(value)) end
  local parts = {}
  for key, item in pairs(value) do parts[#parts + 1] = encode(key) .. ":" .. encode(item) end
  return "{" .. table.concat(parts, ",") .. "}"
end

local function render(count)
  local items = {}
  for i = 1, count do items[i] = { id = i, name = "item" .. i, tags = { "a", "b" } } end
  local text = encode(items)
  return text
end

local function handle(text)
  local names = {}
  for name in text:gmatch("item%d+") do names[#names + 1] = name end
  table.sort(names, function(a, b) return a:reverse() < b:reverse() end)
  return #names
end

local serve = coroutine.wrap(function()
  while true do coroutine.yield(handle(render(500))) end
end)

for line in io.lines() do
  local sum = 0
  for _ = 1, tonumber(line) do sum = sum + serve() end
  print(sum)
  io.stdout:flush()
end
