-- Known call chains, for Lua 5.4 and LuaJIT. Usage: lua known_lua.lua SECONDS WORK...
-- No call here is a tail call unless it says so.
local works = {}

local function spin()
  local sum = 0
  for i = 1, 20000 do sum = sum + i % 7 end -- @ spin
  return sum
end

local Cart = {}
Cart.__index = Cart

function Cart.price()
  string.gsub("a", "a", function() -- @ price
    spin() -- @ closure
  end)
end

function Cart:total(...)
  Cart.price(...) -- @ total
end

function checkout(cart)
  cart:total(1, 2) -- @ checkout
end

function works.chain()
  checkout(setmetatable({}, Cart)) -- @ chain
end

local function inner()
  while true do
    spin()
    coroutine.yield()
  end
end
local resume_inner = coroutine.wrap(inner)

-- It yields across pcall(), after which some of its frames have no native ones.
local function guarded()
  while true do
    resume_inner()
    spin()
    coroutine.yield()
  end
end

local function outer()
  pcall(guarded)
end
local thread = coroutine.create(outer)

function works.coroutines()
  assert(coroutine.resume(thread))
end

local function lookup()
  spin()
end
local proxy = setmetatable({}, { __index = lookup })

function works.event()
  local _ = proxy.missing -- @ event
end

local function target()
  spin()
end

local function forward()
  return target() -- a tail call
end

local function unnamed()
  spin()
end

local function hide()
  return unnamed() -- a tail call
end

local function apply(callback)
  callback()
end

-- At first only calls without a name reach the function, and then ones with ever better names.
local rounds = 0
function works.aliases()
  rounds = rounds + 1
  if rounds < 100 then
    forward()
  elseif rounds < 200 then
    apply(target)
  else
    target()
  end
  hide()
end

local function descend(depth)
  if depth == 0 then spin() else descend(depth - 1) end
end

function works.deep()
  descend(300)
end

function works.too_deep()
  descend(2500)
end

local function left(n)
  local sum = n
  if n >= 0 then sum = math.sin(sum) end
  return sum
end

local function middle(n)
  local sum = left(n) -- @ middle
  return sum + 1
end

function works.inlined()
  local sum = 0
  for i = 1, 20000 do sum = sum + middle(i) end -- @ inlined
end

-- Many short calls of all kinds, so that samples fall between frames.
local function ping(n) return n + 1 end
local function pong(n, ...) return select("#", ...) + #tostring(n) end
local function call_ping(n) n = ping(n) return n end
local function call_pong(n) n = pong(n, 1) return n end
local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

function works.busy()
  for i = 1, 300 do
    call_ping(i)
    call_pong(i)
    pcall(call_ping, i)
    fibonacci(3)
  end
end

-- Chunks of one shape take turns at the same addresses.
local function run_chunk(name, chunk_name)
  local text = "local spin = ...\nlocal function NAME()\nspin()\nend\nNAME()"
  assert(load(text:gsub("NAME", name), chunk_name))(spin)
end

local function in_Ez(chunk_name) run_chunk("Ez", chunk_name) end
local function in_FY(chunk_name) run_chunk("FY", chunk_name) end

function works.reuse()
  for _, names in ipairs({ { "@Ez/chunk.lua", "@FY/chunk.lua" }, { "=chunk", "=chunk" } }) do
    in_Ez(names[1])
    collectgarbage()
    in_FY(names[2])
    collectgarbage()
  end
end

-- So do the versions of one file, which differ only in a name. C calls it too, and gives it none.
local function run_version(name)
  local text = "local spin = ...\nlocal function NAME()\nspin()\nend\nNAME() pcall(NAME)"
  assert(load(text:gsub("NAME", name), "@edited.lua"))(spin)
end

local function with_old() run_version("old") end
local function with_new() run_version("new") end

function works.edit()
  for _, run in ipairs({ with_old, with_new, with_new }) do
    run()
    collectgarbage()
  end
end

function works.wait()
  print("waiting")
  io.stdout:flush()
  io.read()
end

function works.open()
  spin()
  io.open("/dev/null"):close()
end

local function keep_at(name, seconds)
  local deadline = os.clock() + seconds
  repeat works[name]() until os.clock() >= deadline
end
if jit then jit.off(keep_at) end

for i = 2, #arg do
  keep_at(arg[i], tonumber(arg[1])) -- @ main
end
