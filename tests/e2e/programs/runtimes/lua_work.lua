-- Keeps LuaJIT in one kind of code for a while. Usage: luajit lua_work.lua KIND [SECONDS]
local ffi = require("ffi")
ffi.cdef("void qsort(void *, size_t, size_t, int (*)(const int *, const int *));")

local work = {}

function work.calls()
  local sum = 0
  for i = 1, 1e5 do sum = (sum + math.sin(i)) % 97 end
  return sum
end

-- With the JIT off, the VM calls its assembly helpers for these.
function work.helpers()
  local sum = 0
  for i = 1, 1e5 do sum = (sum + math.floor(i / 3)) % 97 end
  return sum
end

-- Values that live across calls are spilled. The branch becomes a side trace that spills more.
function work.spills()
  local sum = 0
  for i = 1, 1e5 do
    local a, b, c, d = math.sin(i), math.sin(i + 1), math.sin(i + 2), math.sin(i + 3)
    if i % 2 == 0 then
      local e, f, g, h = math.cos(a), math.cos(b), math.cos(c), math.cos(d)
      sum = sum + math.cos(sum) * e * f * g * h
    end
    sum = sum + a * b * c * d
  end
  return sum
end

-- Without side traces, each failed guard goes through the exit handler.
function work.exits()
  jit.opt.start("maxside=0")
  local sum = 0
  for i = 1, 1e5 do if i % 3 == 0 then sum = sum + 1 else sum = sum - i end end
  return sum
end

-- A resumed coroutine's C frame lies right below its resumer's.
function work.coroutines()
  return coroutine.wrap(work.spills)()
end

local compare = ffi.cast("int (*)(const int *, const int *)", function() work.spills() return 0 end)
function work.callbacks()
  ffi.C.qsort(ffi.new("int[2]"), 2, 4, compare)
end
jit.off(work.callbacks)

function work.flushes()
  jit.flush()
  for _ = 1, 5 do work.calls() end
  jit.flush()
  work.spills()
end

local function run(task)
  while os.clock() < tonumber(arg[2] or 0.6) do task() end
end
jit.off(run)
run(work[arg[1]])
