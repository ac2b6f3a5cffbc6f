package redis

import "github.com/redis/go-redis/v9"

// These scripts take the stream as their key, and the group and the member as their first arguments.
// An entry is pending from the moment a member takes it until it is acknowledged, and idle since its holder last renewed it.

// takeScript gives a member the oldest entries that are its own or abandoned, or new ones if no pending entry is in the way.
// It answers with the entries, the number of pending ones that the stream has lost, and, if it is at the stream's end, the last ID.
var takeScript = redis.NewScript(`
local stream, group, member = KEYS[1], ARGV[1], ARGV[2]
local maxCount, maxBytes, abandonedAfter, passUnder = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local entries, bytes, lost = {}, 0, 0

local function addAndIsFull(entry)
	entries[#entries + 1] = entry
	for _, text in ipairs(entry[2]) do bytes = bytes + #text end
	return #entries >= maxCount or bytes >= maxBytes
end

local page = 1000
local pending = redis.call('XPENDING', stream, group, '-', '+', page)
for _, p in ipairs(pending) do
	local id, holder, idle = p[1], p[2], p[3]
	if holder == member or idle >= abandonedAfter then
		local entry = redis.call('XRANGE', stream, id, id)[1]
		if entry then
			redis.call('XCLAIM', stream, group, member, 0, id, 'JUSTID')
			if addAndIsFull(entry) then return {entries, lost, ''} end
		else
			lost = lost + redis.call('XACK', stream, group, id)
		end
	elseif passUnder <= 0 or idle >= passUnder then
		return {entries, lost, ''}
	end
end
if #pending == page then return {entries, lost, ''} end

-- Redis cannot limit a read by its size, so each read is of one entry.
while true do
	local read = redis.call('XREADGROUP', 'GROUP', group, member, 'COUNT', 1, 'STREAMS', stream, '>')
	if not read then break end
	if addAndIsFull(read[1][2][1]) then break end
end
if #entries > 0 then return {entries, lost, ''} end

for _, fields in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
	local info = {}
	for i = 1, #fields, 2 do info[fields[i]] = fields[i + 1] end
	if info['name'] == group then return {entries, lost, info['last-delivered-id']} end
end
`)

// renewScript shows that a member is at work. Its first entry is enough, since nobody takes those behind it.
var renewScript = redis.NewScript(`
local first = redis.call('XPENDING', KEYS[1], ARGV[1], '-', '+', 1, ARGV[2])[1]
if first then redis.call('XCLAIM', KEYS[1], ARGV[1], ARGV[2], 0, first[1], 'JUSTID') end
return 0
`)

// releaseScript marks a member's entries as abandoned. It also removes the names of members that hold nothing and have gone.
var releaseScript = redis.NewScript(`
local stream, group, member, maxCount, goneAfter = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
for _, p in ipairs(redis.call('XPENDING', stream, group, '-', '+', maxCount, member)) do
	redis.call('XCLAIM', stream, group, member, 0, p[1], 'IDLE', goneAfter, 'JUSTID')
end
for _, fields in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
	local info = {}
	for i = 1, #fields, 2 do info[fields[i]] = fields[i + 1] end
	if info['pending'] == 0 and (info['name'] == member or info['idle'] >= tonumber(goneAfter)) then
		redis.call('XGROUP', 'DELCONSUMER', stream, group, info['name'])
	end
end
return 0
`)
