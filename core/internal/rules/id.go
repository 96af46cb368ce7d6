package rules

import (
	"encoding/binary"
	"fmt"
)

// A selection's ID is a byte with the length of the rest, a head, an item for each limit, and
// any terms. Numbers are big-endian.
//
//	head   cost 4 | number of keys 1 | number of limits 1 | whether any is leased 1
//	item   the limit's Index 1 | the index of its key 1
//	terms  for each limit: size 4, with every bit set for NoRoom | day 1, plus loweredFlag
const (
	headWidth  = 7
	itemWidth  = 2
	termsWidth = 5

	loweredFlag = 128
)

// selectionID returns the ID of a selection without terms.
func selectionID(s *Selection) string {
	leased := byte(0)
	if s.Leased != 0 {
		leased = 1
	}
	id := append(binary.BigEndian.AppendUint32(make([]byte, 1), uint32(s.Cost)), byte(len(s.Keys)), byte(len(s.Limits)), leased)
	for i, l := range s.Limits {
		id = append(id, byte(l.Index), byte(s.KeyOf[i]))
	}
	id[0] = byte(len(id) - 1)
	return string(id)
}

// idWithTerms returns the ID of s under these terms, or s's own if they change nothing.
func idWithTerms(s *Selection, terms []*Terms) string {
	id, differs := []byte(s.ID), false
	for _, t := range terms {
		id = append(binary.BigEndian.AppendUint32(id, uint32(t.Size)), byte(t.Day))
		if t.Lowered {
			id[len(id)-1] = byte(t.Day + loweredFlag)
		}
		differs = differs || t.Size != 0 || t.Day > 0
	}
	if !differs {
		return s.ID
	}
	id[0] = byte(len(id) - 1)
	return string(id)
}

// SelectionLua returns the Lua that reads a selection's ID. It needs withTerms(limit, size, day, lowered).
func SelectionLua() string {
	return fmt.Sprintf("local HEAD, ITEM, TERMS, LOWERED = %d, %d, %d, %d", headWidth, itemWidth, termsWidth, loweredFlag) + `
-- readSelection takes an ID without its first byte, and the policy's limits. It returns a list of
-- items for each key. An item has a limit, its cost, and its number in the selection.
local function readSelection(id, limits)
  local c1, c2, c3, c4, keyCount, limitCount, leased = byte(id, 1, HEAD)
  local cost, selection = c1*2^24 + c2*2^16 + c3*2^8 + c4, {limitCount = limitCount, leased = leased == 1}
  for key = 1, keyCount do selection[key] = {} end
  local itemFrom, termsFrom = 1 + HEAD, 1 + HEAD + ITEM * limitCount
  for number = 1, limitCount do
    local index, key = byte(id, itemFrom, itemFrom + ITEM - 1)
    local items, limit = selection[key + 1], limits[index + 1]
    if termsFrom <= #id then
      local s1, s2, s3, s4, day = byte(id, termsFrom, termsFrom + TERMS - 1)
      limit = withTerms(limit, s1*2^24 + s2*2^16 + s3*2^8 + s4, day % LOWERED, day >= LOWERED)
    end
    items[#items + 1] = {limit = limit, cost = limit.leased and min(cost, 1) or cost, number = number}
    itemFrom, termsFrom = itemFrom + ITEM, termsFrom + TERMS
  end
  return selection
end
`
}
