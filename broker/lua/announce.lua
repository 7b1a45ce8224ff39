-- The head of the scripts that tell an inbox of an event. A position is "<sequence>:<microseconds>".
local function parts(text)
  return string.match(text, '(%d+):(%d+)')
end

-- Each part rises on its own, since the clock of a new stream leader may be behind.
local function raised(mark, position, rewound)
  local sequence, time = parts(position)
  local mark_sequence, mark_time = parts(mark)
  if tonumber(time) > tonumber(mark_time) then
    -- A sequence from before a rewind may be one that no longer exists.
    if tonumber(mark_time) <= rewound then mark_sequence = sequence end
    mark_time = time
  end
  if tonumber(sequence) > tonumber(mark_sequence) then mark_sequence = sequence end
  return mark_sequence .. ':' .. mark_time
end

-- Raise the inbox's `high` and the shard's `top`. Returns whether the event is news to the inbox,
-- the shard's floor, and the time of its last rewind.
local function announce(inbox, shard, position, high)
  local floor, top, rewound = unpack(redis.call('HMGET', shard, 'floor', 'top', 'rewound'))
  if tonumber((parts(position))) > tonumber((parts(top or '0:0'))) then
    redis.call('HSET', shard, 'top', position)
  end
  rewound = tonumber(rewound) or 0
  local new_high = raised(high, position, rewound)
  if new_high ~= high then redis.call('HSET', inbox, 'high', new_high) end
  return new_high ~= high, tonumber(floor) or 0, rewound
end
