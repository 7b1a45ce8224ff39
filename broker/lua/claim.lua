-- A delivery arrives: it is the baton again (a takeover), becomes the baton, or is left to the
-- holder.
local inbox, keys = KEYS[1], args[1]
local shard = keys[2]
local position, token, member, name, thread, fingerprint, held, users, threads, seen, all_threads =
  unpack(args, 2)
local erased, is_own, claimed, sequences, known, known_end = unpack(args, 13)

-- The runtime's own events, such as a timer's pointer, must not bring an erased user back.
local refused, mark = is_erased(erased, shard, name, position)
if refused or (mark and is_own and not redis.call('ZSCORE', users, name)) then return -1 end

local baton, high, cursor, fence, floor, aside =
  unpack(redis.call('HMGET', inbox, 'baton', 'high', 'cursor', 'fence', 'floor', 'aside'))
local is_news, new_floor, rewound = announce(inbox, shard, position, high or cursor or '0:0')
local sequence, time = parts(position)
if claimed then new_floor = note_claimed(claimed, sequences, tonumber(time), new_floor, rewound) end

-- With `high` and no baton, the inbox was rescued or has stepped aside, and needs a holder.
if baton ~= position and (baton or not (is_news or high)) then return 0 end

if not baton then
  if aside then
    -- Or the rest of its own flood would take the slot that it has just given up.
    if tonumber(sequence) <= tonumber(aside) then return 0 end
    redis.call('HDEL', inbox, 'aside')
  end
  redis.call('ZADD', held, sequence, member)
  if not cursor then redis.call('ZADD', users, 0, name) end
  -- An erased event that is not deleted yet must stay unread.
  if mark then redis.call('HSETNX', inbox, 'cursor', mark) end
  if thread ~= '' then
    redis.call('SADD', threads, thread)
    redis.call('ZADD', all_threads, sequence, member)
  end
end
-- The floor stays as it was when the baton was made: events acknowledged since may be unread.
-- The count begins again after an erasure, so the mark tells this fence from an erased run's.
local new_fence = token .. ':' .. redis.call('HINCRBY', inbox, 'claims', 1) .. ':' .. (mark or '')
redis.call(
  'HSET', inbox, 'baton', position, 'fence', new_fence, 'step', 0, 'floor', floor or new_floor
)

-- The session that the worker still has may have been closed since, or redone after a failover.
if known > 0 and redis.call('GETRANGE', keys[5], known - #known_end, known - 1) ~= known_end then
  known = 0
end
local result = reply_with_state(inbox, keys, news(keys, redis.call('HGET', inbox, 'high')), known)
local repeated = fingerprint ~= '' and redis.call('ZSCORE', seen, fingerprint) ~= false
result[5] = cmsgpack.pack({ new_fence, fence ~= false, repeated, known })
return result
