-- The head of every script. Each has one key, and `args` from MessagePack; keys.py maps the keys.
-- Any script may run twice, since a lost reply is retried. JSON is never parsed here.
local began, offsets = nil, {}

-- The namespace's time in milliseconds, and how far tests have moved it.
local function clock(key)
  if not began then
    local time = redis.call('TIME')
    began = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  offsets[key] = offsets[key] or tonumber(redis.call('GET', key)) or 0
  return began + offsets[key], offsets[key]
end

-- A guard is {expected, command...}: a string must equal the reply, and a number is its maximum.
local function hold(guards)
  for _, guard in ipairs(guards) do
    local expected, found = guard[1], redis.call(unpack(guard, 2))
    if type(expected) == 'number' then
      if (tonumber(found) or 0) > expected then return false end
    elseif tostring(found or '') ~= expected then
      return false
    end
  end
  return true
end

local function apply(writes)
  for i = 1, #writes do redis.call(unpack(writes[i])) end
end

-- The half millisecond tells a lease's end from a time at which something is due.
local function leased(until_time)
  return until_time + 0.5
end
