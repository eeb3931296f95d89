-- Runs one batch of a proxy's writes and reads, then keeps the store within its bounds.
-- KEYS: the entries by last use (a sorted set), and their sizes with the total under "" (a hash).
-- ARGV: seconds to live, most bytes, how kept keys begin, their seconds to live, the longest list,
-- and then for each command its verb, key, value and number.
local used, sizes = KEYS[1], KEYS[2]
local seconds, most = tonumber(ARGV[1]), tonumber(ARGV[2])
local kept, kept_seconds, longest = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local OVERHEAD = 300 -- what an entry costs Redis beyond its bytes, roughly
local time = redis.call("TIME")
local now = time[1] * 1000000 + time[2]

local function resize(key, size)
  redis.call("HINCRBY", sizes, "", size - (redis.call("HGET", sizes, key) or 0))
  if size > 0 then redis.call("HSET", sizes, key, size) else redis.call("HDEL", sizes, key) end
end

-- A kept entry is outside the accounts, so that it is never dropped for room.
local function is_kept(key)
  return key:sub(1, #kept) == kept
end

local function touch(key)
  if is_kept(key) then return end
  redis.call("EXPIRE", key, seconds)
  redis.call("ZADD", used, now, key)
end

local function remove(key)
  redis.call("DEL", key)
  redis.call("ZREM", used, key)
  resize(key, 0)
end

local verbs = {}

function verbs.put(key, value)
  if is_kept(key) then
    redis.call("SET", key, value, "EX", kept_seconds)
    return
  end
  redis.call("SET", key, value)
  resize(key, #value + OVERHEAD)
  touch(key)
end

function verbs.add(key, value)
  if redis.call("EXISTS", key) == 0 then verbs.put(key, value) end
end

function verbs.enlist(key, word)
  local value = redis.call("GET", key) or ""
  if not value:find(word, 1, true) then verbs.put(key, (word .. value):sub(1, longest):match("^.* ")) end
end

function verbs.delist(key, word)
  local value = redis.call("GET", key) or ""
  local from, to = value:find(word, 1, true)
  if value == word then remove(key) elseif from then verbs.put(key, value:sub(1, from - 1) .. value:sub(to + 1)) end
end

function verbs.claim(prefix, names)
  for name in names:gmatch("%S+") do
    if redis.call("EXISTS", prefix .. name) == 0 then
      verbs.put(prefix .. name, "")
      return name
    end
  end
end

function verbs.count(key)
  local count = (redis.call("GET", key) or 0) + 1
  verbs.put(key, tostring(count))
  return count
end

function verbs.peek(key)
  return redis.call("GET", key)
end

function verbs.get(key)
  local value = redis.call("GET", key)
  if value then touch(key) end
  return value
end

verbs.delete = remove

function verbs.push(key, member, keep)
  redis.call("ZADD", key, now, member)
  redis.call("EXPIRE", key, seconds)
  local fallen = redis.call("ZRANGE", key, 0, -keep - 1)
  redis.call("ZREMRANGEBYRANK", key, 0, -keep - 1)
  return fallen
end

function verbs.members(key)
  return redis.call("ZREVRANGE", key, 0, -1)
end

local answers = {}
for at = 6, #ARGV, 4 do
  now = now + 1 -- keeps the batch's order
  answers[#answers + 1] = verbs[ARGV[at]](ARGV[at + 1], ARGV[at + 2], tonumber(ARGV[at + 3])) or false
end

-- Redis has dropped these already. A few at a time, so that no batch takes long.
for _, key in ipairs(redis.call("ZRANGEBYSCORE", used, 0, now - seconds * 1000000, "LIMIT", 0, 200)) do
  remove(key)
end
local forgotten = 0
while tonumber(redis.call("HGET", sizes, "") or 0) > most do
  local oldest = redis.call("ZRANGE", used, 0, 0)[1]
  if oldest then
    remove(oldest)
    forgotten = forgotten + 1
  else
    redis.call("DEL", sizes) -- Redis evicted the sorted set, so the total is wrong
  end
end
redis.call("EXPIRE", used, seconds)
redis.call("EXPIRE", sizes, seconds)
return {forgotten, answers}
