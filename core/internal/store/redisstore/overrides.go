package redisstore

import (
	"encoding/binary"
	"strings"

	"github.com/peakquota/peakquota/core/internal/store"
)

// Overrides are entries in the client's own record, so a decision reads them together with its
// counts. They stand newest first, and a tag may occur several times. An entry's used is
// the size, and its log is the note.
//
// A block or an exemption with a plain tag applies wherever it stands, in every release. So one
// that a newer override covers has coveredSuffix on its tag, and applies only once it is the newest.
const (
	blockTag      = "!override:block"
	unlimitedTag  = "!override:unlimited"
	resizeTag     = "!override=" // and the name of a limit
	coveredSuffix = " covered"
)

// An Override is what EncodeOverrides writes.
type Override = store.Override

// EncodeOverrides writes overrides, which are newest first, as entries.
func EncodeOverrides(overrides []*Override) string {
	text := ""
	for i, o := range overrides {
		tag := resizeTag + o.Limit
		if o.Block {
			tag = blockTag
		} else if o.Unlimited {
			tag = unlimitedTag
		}
		if i > 0 && (o.Block || o.Unlimited) {
			tag += coveredSuffix
		}
		text += encodeEntry(tag, o.Note, []int64{o.Expires, 0, o.Size, 0, 0})
	}
	return text
}

// DecodeOverrides reads whole entries. It returns the overrides, newest first, and the entries
// that only a later release knows.
func DecodeOverrides(entries string) ([]*Override, string) {
	const headLength = 30
	var overrides []*Override
	unknown := ""
	for entries != "" {
		noteFrom := headLength + int(entries[3])
		next := noteFrom + int(decodeNumber(entries[:3]))
		tag := entries[headLength:noteFrom]
		o := &Override{Expires: decodeNumber(entries[4:10]), Note: entries[noteFrom:next]}
		o.Block = strings.TrimSuffix(tag, coveredSuffix) == blockTag
		o.Unlimited = strings.TrimSuffix(tag, coveredSuffix) == unlimitedTag
		if strings.HasPrefix(tag, resizeTag) {
			o.Limit = tag[len(resizeTag):]
			o.Size = decodeNumber(entries[16:20])
		}
		if tag == blockTag || tag == unlimitedTag {
			overrides = append([]*Override{o}, overrides...) // It applies wherever it stands.
		} else if o.Block || o.Unlimited || o.Limit != "" {
			overrides = append(overrides, o)
		} else {
			unknown += entries[:next]
		}
		entries = entries[next:]
	}
	return overrides, unknown
}

func decodeNumber(text string) int64 {
	return int64(binary.BigEndian.Uint64([]byte(strings.Repeat("\x00", 8-len(text)) + text)))
}

// decodeReported reads what reportOverrides has written. It returns the overrides by key.
func decodeReported(text string) map[string][]*Override {
	byKey := map[string][]*Override{}
	for text != "" {
		entriesFrom := 8 + int(decodeNumber(text[:4]))
		next := entriesFrom + int(decodeNumber(text[4:8]))
		overrides, _ := DecodeOverrides(text[entriesFrom:next])
		byKey[text[8:entriesFrom]] = overrides
		text = text[next:]
	}
	return byKey
}

// attachOverrides gives an answer those of the reported overrides that its clients have.
func attachOverrides(s *redisStore, a *store.Answer, byKey map[string][]*Override) {
	for key, client := range a.Question.Clients {
		setOverrides(a, key, byKey[s.prefix+client])
	}
}

func setOverrides(a *store.Answer, key int, overrides []*Override) {
	if overrides == nil {
		return
	}
	if a.Overrides == nil {
		a.Overrides = make([][]*store.Override, len(a.Question.Clients))
	}
	a.Overrides[key] = overrides
}

// liveOverridesLua defines liveOverrides(record), which returns the entries of those that have
// not expired, without their notes.
const liveOverridesLua = `
local function liveOverrides(record)
  local offset, entries = FIRST, ''
  while offset <= #record do
    local tag, next, expires, _, size = readEntry(record, offset)
    if expires > now and sub(tag, 1, #OVERRIDE) == OVERRIDE then entries = entries .. encodeEntry(tag, '', expires, 0, size, 0, 0) end
    offset = next
  end
  return entries
end
`

// overridesLua applies the overrides in a client's record to a limit.
const overridesLua = liveOverridesLua + `
-- reportOverrides adds a record's overrides to the reply, so that the proxy can apply them while Redis fails.
local reported = {}
local function reportOverrides(key, record)
  local entries = liveOverrides(record)
  if entries ~= '' then reported[#reported + 1] = u32[#key] .. u32[#entries] .. key .. entries end
end

-- findOverride returns the override that applies to a limit: its tag, its expiry and its size.
-- A covered block or exemption applies again once nothing newer is left.
local function findOverride(record, limit)
  local offset, newest, resizeTag, resizeExpires, resizeSize = FIRST, true, '` + resizeTag + `' .. sub(limit.tag, 2), nil, nil
  while offset <= #record do
    local tag, next, expires, _, size = readEntry(record, offset)
    if expires > now and sub(tag, 1, #OVERRIDE) == OVERRIDE then
      if newest then tag, newest = string.gsub(tag, '` + coveredSuffix + `$', ''), false end
      if tag == '` + blockTag + `' or tag == '` + unlimitedTag + `' then return tag, expires, 0 end
      if tag == resizeTag and not resizeExpires then resizeExpires, resizeSize = expires, size end
    end
    offset = next
  end
  return resizeTag, resizeExpires, resizeSize
end

-- withOverrides returns a limit as it holds for a record's client. If it is blocked, nothing
-- of this cost can pass before overrideEnds.
local function withOverrides(record, limit, cost)
  local tag, expires, size = findOverride(record, limit)
  if tag == '` + unlimitedTag + `' then return {size = 0} end
  if tag == '` + blockTag + `' then return {blocked = true, shadow = limit.shadow, size = 0, overrideEnds = expires} end
  if not expires or not limit.take then return limit end

  local changed = resized(limit, size)
  changed.lowered, changed.blocked, changed.overrideEnds = false, size < cost, size < max(limit.size, cost) and expires
  return changed
end
`
