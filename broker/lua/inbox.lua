-- The head of the scripts that work on one inbox. `keys` are those of the clock, the shard, the
-- user, the pending items and the journal.

-- All that others can change, and that the holder must act on before it goes further or lets go.
local function news(keys, high)
  local agent = redis.call('HMGET', keys[2], 'declared', 'rewound', 'suspended')
  local suspended = agent[3] or redis.call('HGET', keys[3], 'suspended') or '0'
  return (high or '0:0') .. ' ' .. (agent[1] or '0') .. ' ' .. (agent[2] or '0') .. ' ' .. suspended
end

local function reply(keys, latest)
  local now, offset = clock(keys[1])
  return cmsgpack.pack({ now, offset, latest })
end

-- The journal is given from the byte `from` on.
local function reply_with_state(inbox, keys, latest, from)
  local _, _, user, pending, journal = unpack(keys)
  local own = redis.call('HMGET', inbox, 'cursor', 'floor', 'previous', 'strikes')
  local floor, strikes = tonumber(own[2]) or 0, tonumber(own[4]) or 0
  local state = { own[1] or '0:0', floor, own[3] or '', strikes, redis.call('HGETALL', user) }
  return {
    reply(keys, latest),
    cmsgpack.pack(state),
    redis.call('GET', pending) or '',
    redis.call('GETRANGE', journal, from, -1),
  }
end
