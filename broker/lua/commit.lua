-- One step of the holder. `settled` records work already done, so only the fence can refuse it.
-- `writes` are decisions, applied only if the guards hold and, if `expected` is set, no news came.
local inbox = KEYS[1]
local keys, fence, step, settled, guards, expected, writes = unpack(args)

local holder, last, high = unpack(redis.call('HMGET', inbox, 'fence', 'step', 'high'))
if holder ~= fence then return 0 end
local latest = news(keys, high)

-- The stored step is negative if its decisions were refused, so that a retry hears the same.
last = tonumber(last)
if math.abs(last) == step - 1 then
  apply(settled)
  local allowed = (expected == '' or expected == latest) and hold(guards)
  last = allowed and step or -step
  redis.call('HSET', inbox, 'step', last)
  if allowed then apply(writes) end
elseif math.abs(last) ~= step then
  return 0
end

if last > 0 then return reply(keys, latest) end
return reply_with_state(inbox, keys, latest, 0)
