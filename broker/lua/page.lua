-- The entries of a sorted set that follow a score and a member, which need not be in it any more.
-- A whole shard can share one score, so the place among equal scores is found by halving.
local set = KEYS[1]
local score, member, inclusive, limit = unpack(args)

-- Lua's own comparison follows the server's locale, and the set's order does not.
local byte, bytes = string.byte, { member:byte(1, -1) }
local function is_passed(other)
  for i = 1, #bytes do
    local own = byte(other, i) or -1
    if own ~= bytes[i] then return own < bytes[i] end
  end
  return #other == #bytes and not inclusive
end

local low = redis.call('ZCOUNT', set, '-inf', '(' .. score)
local high = redis.call('ZCOUNT', set, '-inf', score)
-- If all have that score, as users do, Redis finds the place itself, and sooner.
if high - low == redis.call('ZCARD', set) then
  low = redis.call('ZLEXCOUNT', set, '-', (inclusive and '(' or '[') .. member)
  high = low
end
while low < high do
  local middle = math.floor((low + high) / 2)
  -- Redis would format a number as a float, which costs more than the look-up.
  local rank = string.format('%d', middle)
  if is_passed(redis.call('ZRANGE', set, rank, rank)[1]) then
    low = middle + 1
  else
    high = middle
  end
end
return cmsgpack.pack(redis.call('ZRANGE', set, low, low + limit - 1, 'WITHSCORES'))
