// Package redisstore keeps counts in Redis, where all replicas share them.
//
// A question first looks in the refusal cache. Then it joins a batch, which one
// call of a Lua script decides. A watchdog bounds the wait for that call, and a
// breaker ends the waiting altogether while Redis fails.
//
// Two kinds of trouble are kept strictly apart. If Redis fails, the answer has
// the error, and on_error decides. If only this process is overloaded, it has
// store.ErrOverloaded, so that no amount of traffic can switch limiting off.
//
// # Batches
//
// If no call is in flight, a request is sent at once. Requests that arrive during a call go
// together in the next one, up to 256 of them. Once 32 are waiting, they are sent in a second
// call without waiting for the first, which helps when Redis is far away. A zone has at most two
// calls in flight to one server.
//
// Corrections travel in the same batches, but a batch that has one neither overtakes another nor
// is overtaken. So a client's next request on that replica finds its slot free and its refund
// made. A correction also ends the client's cached refusal at once.
//
// The script counts its own work, and stops after about 5 ms of it. The rest of the batch goes in
// another call, which has the whole timeout again. So whatever clients have stored, other zones
// and replicas get their turn, and a busy Redis does not look like a failed one.
//
// # Time
//
// In a flood, a reply can wait unread in its socket while the proxy serves thousands of others.
// A plain timer would blame Redis for that. So the timeout is divided into 16 ticks, and a tick
// ends only after the proxy has had a chance to read its sockets. In an idle proxy, the ticks add
// up to the timeout.
//
// While Redis fails, a write is tried up to four times a second, or eight if the timeout is over
// a second.
//
// Lua knows nothing about timezones. So Go sends the start and end of the periods around the
// current time, and the script picks the one that Redis's clock is in.
//
// # Records
//
// A client has one record in each zone. Its key ends in "ip:" and an address or an IPv6 prefix,
// in "global", or in "key:" and the first 32 hex digits of the SHA-256 of a source and its value,
// such as "header:X-Api-Key=secret". The record expires when its last entry does.
//
// The first byte is the format. Numbers are unsigned and big-endian, and times are Unix
// milliseconds. In format 1, entries follow that byte. Each is a head, a tag and a log, and the
// head has numbers of these widths:
//
//	log length 3 | tag length 1 | expires 6 | at 6 | used 4 | span 5 | part 5
//
// The tag of a limit's entry is a letter for its kind, and then the limit's name:
//
//	w, a window
//	  expires  when the log is empty
//	  at       the newest charge
//	  used     the sum of the charges
//	  span     the time from the oldest charge to the newest
//	  part     the units of the newest charge
//	  log      the earlier charges, oldest first, each as two varints: its units, and the time to the next
//	b, a bucket of N tokens in D milliseconds
//	  expires  when it is full
//	  at       the last refill
//	  used     the whole tokens that are missing
//	  span     D
//	  part     the missing fraction of a token, in units of 1/D, so that it refills exactly N units a millisecond
//	  log      what the refill has left of each charge that can be refunded: a time of 6 bytes and an amount of 8
//	q, a quota
//	  expires  the end of the period
//	  at       the last charge
//	  used     the count
//	  span     with renews, how long before expires the month ends
//	  log      counts from before a change of period: a time and a count, of 6 bytes each
//	c, a concurrent limit
//	  expires  the end of the newest lease
//	  at       the last charge
//	  used     the slots that are held
//	  log      the leases, each as four numbers of 6 bytes: its holder, round, end and slots
//
// A number that is not listed is 0. A limit can have further entries, with these letters:
//
//	x, y     a ban, and a ban in shadow mode, from at until expires
//	W, B, Q  under count, the charges of the requests in progress
//	V, A, P  under count, the charges of cancelled requests
//	r        the last reset, whose time is in at
//
// A bucket remembers up to 1,000 charges that can be refunded. The refund of any further one is
// bounded only by the burst. A window's log of over 64 kB, which only 11a4921 could write, is
// merged into fewer charges: its count stays whole, and its room is freed later. If a large
// window is shortened, its old charges keep the rounding of the old length until they leave.
//
// Overrides are entries too, as overrides.go describes. They are the only ones whose order
// matters: blocks come first, and then the others, newest first.
//
// Format 2 is what 7b7388d wrote for some records. It is read as record.go describes, with a byte
// for each length and width in the shape, and a width of 0 for the number 0. The record is then
// written back in format 1, which every release reads.
//
// A writer keeps the entries that it does not know until they expire, and never shortens an
// expiry. So a later release can add kinds of entries without a new format. A record in any other
// format is neither read nor overwritten.
package redisstore
