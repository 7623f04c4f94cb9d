-- Runs inside another runtime, which sets `call_host` and calls this chunk again and again.
local function guest_spin()
  local sum = 0
  for i = 1, 100000 do sum = sum + i % 7 end
  return sum
end

local function guest_middle()
  guest_spin()
  call_host()
end

guest_middle()
