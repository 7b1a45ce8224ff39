-- The tail of every script: it is run for each of several calls, and one that fails spares the rest.
local replies = {}
for i, packed in ipairs(ARGV) do
  local ok, reply = pcall(run, { KEYS[i] }, cmsgpack.unpack(packed))
  replies[i] = ok and (reply or false) or not ok and redis.error_reply('ERR ' .. tostring(reply))
end
return replies
