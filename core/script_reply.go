package core

// replyLua writes a claim's line of a grant script's reply. That is six fields, parted by
// tabs, in one of three forms:
//
//   - for a plain claim, the values of its headers, with the first left for Go. Filling
//     those in is the dearest thing that Yaegi would do for a request;
//   - for any other, four numbers for each answer, all in the first field;
//   - for a record that cannot be read, the fault, likewise.
//
// A shortcut writes the first form in shorthand.
const replyLua = `
local IDLE, FITS, CHARGED, FULL, BLOCKED = 0, 1, 2, 3, 4
local NO_HEADERS, format = '\t\t\t\t\t', string.format

-- The answers to the claim in hand, by their place.
local states, sizes, lefts, mores = {0, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, 0}

local function spell(selection)
  local answers = {}
  for place = 1, selection.answers do
    answers[place] = format('%d %d %d %d', states[place], sizes[place], lefts[place], mores[place])
  end
  return table.concat(answers, ' ') .. NO_HEADERS
end

-- describe is that of headers.go, for a claim that was charged to every limit.
local unpack, gaps = unpack, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
local function describe(selection)
  local shown, named, least, reset = selection.shown, nil, FOREVER, 0
  local n = #shown
  for i = 1, n, 2 do
    local limit, place = shown[i], shown[i + 1]
    local left, more, stops = lefts[place], mores[place], limit.stops
    if more > stops then more = stops end
    if left < least or (left == least and more > reset) then named, least, reset = limit, left, more end
    gaps[i], gaps[i + 1] = left, (more - now + 999) / 1000 -- %d drops the fraction
  end
  gaps[n + 1], gaps[n + 2], gaps[n + 3], gaps[n + 4] = least, (reset + 999) / 1000, named.size, named.tag
  return format(selection.template, unpack(gaps, 1, n + 4))
end
`
