-- Proves that Redis takes writes, and returns the name of its data, which a loss of data changes.
-- ARGV: a new name, milliseconds to keep it.
local epoch = redis.call('GET', KEYS[1]) or ARGV[1]
redis.call('SET', KEYS[1], epoch, 'PX', ARGV[2])
return epoch
