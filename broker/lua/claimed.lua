-- The head of the claim: which events of the whole stream have been claimed. The ack floor tells
-- the same, but each baton holds that back, and a read scans every message above its start.
local MOST_AHEAD = 65536

-- Note sequences as claimed. Returns the one up to which all had been claimed before them.
local function note_claimed(keys, sequences, time, floor, rewound)
  local mark, ahead = unpack(keys)
  local was = redis.call('HMGET', mark, 'to', 'rewound')
  local to, was_rewound = tonumber(was[1]) or 0, tonumber(was[2]) or 0
  -- A sequence from before a rewind may now be another event's.
  if time <= rewound or was_rewound > rewound then return floor end
  if was_rewound < rewound then
    redis.call('DEL', ahead)
    redis.call('HSET', mark, 'to', 0, 'rewound', rewound)
    to = 0
  end
  local stored = to
  if floor > to then -- past an event that was deleted or refused, and so is never claimed
    redis.call('ZREMRANGEBYSCORE', ahead, 0, floor)
    to = floor
  end
  -- Never past its own event: that number may have been noted for one that the stream then lost.
  local before = math.max(floor, math.min(to, sequences[1] - 1))
  for _, sequence in ipairs(sequences) do
    if sequence == to + 1 then
      to = sequence
    elseif sequence > to and sequence < to + MOST_AHEAD then
      local text = string.format('%d', sequence)
      redis.call('ZADD', ahead, text, text)
    end
  end
  if to > stored then
    while redis.call('ZREM', ahead, string.format('%d', to + 1)) == 1 do to = to + 1 end
    redis.call('HSET', mark, 'to', string.format('%d', to))
  end
  return before
end
