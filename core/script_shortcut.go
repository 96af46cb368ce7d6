package core

import "text/template"

// shortcutSetupLua is what shortcutLua needs once in a call. Both are filled in with
// a shortcutOutline.
var shortcutSetupLua = template.Must(template.New("setup").Parse(`
local times = { {{range .Offsets}}{{.}}, {{end}} }
for i = 1, #times do
  local t1, t2, t3, t4, t5, t6 = byte(ARGV[3], times[i], times[i] + 5)
  times[i] = t1*2^40 + t2*2^32 + t3*2^24 + t4*2^16 + t5*2^8 + t6
end

-- The selection that it is for, unless the phase is another than was expected.
local shortcutWire = times[1] <= now and now < times[2] and '{{.Wire}}'

-- These are for entries outside its pack, which most records do not have.
local take, unexpired, loosen
local function looseTools(now)` + libraryLua + entriesLua + loosenLua + `
  return take, unexpired, loosen
end
`))

// noShortcutSetupLua stands in for that in a script that has no shortcut.
const noShortcutSetupLua = `
local shortcutWire`

// shortcutLua is claimLua written out for one selection, with no loops over limits, and
// only for a claim that turns out plain. At the first sign of anything else it breaks
// off, having changed nothing.
var shortcutLua = template.Must(template.New("shortcut").Parse(`
  local cost = {{.Cost}}
  {{range .Shown}}local left{{.N}}, more{{.N}} {{end}}

  {{range $record := .Records}}
  local key{{.N}}, record{{.N}}, latest{{.N}} = KEYS[keysBefore + {{.N}}]
  {{range .Earlier}}if key{{$record.N}} == key{{.}} then break end {{end}}
  do
    local text = records[key{{.N}}] or redis.call('GET', key{{.N}}) or EMPTY
    local {{.Bytes}} = byte(text, {{.NumbersFrom}}, {{.LogsFrom}} - 1)
    local heading, from, clock, latest, packedAt = '{{.Heading}}', {{.LogsFrom}}, now, 0
    if b1 and find(text, heading, 1, true) == 1 then
      packedAt = {{.Clock.Value}}
      if packedAt > now then clock = packedAt end
    elseif text == EMPTY then
      from = FIRST
    else
      if not take then take, unexpired, loosen = looseTools(now) end
      text, from = loosen(text), FIRST
      if byte(text) ~= LOOSE then break end
    end

    {{range $limit := .Limits}}
    {{if .Logs}}local log{{.N}}, added{{.N}}{{end}}
    do
      local size, length, count = {{.Size}}, {{.Span}}, {{.Count}}
      {{if .Period}}local start, finish = {{.Period}}{{end}}
      local expires, at, used, span, part, log = 0, 0, 0, 0, 0, ''
      if packedAt then
        {{if .Logs}}local logFrom = from
        from = from + {{.Packed.LogLength.Value}}{{end}}
        local expiry = packedAt + {{.Packed.Life.Value}}
        if expiry > now then
          {{with .Packed}}expires, at, used, span, part = expiry, packedAt + {{.Lead.Value}}, {{.Used.Value}}, {{.Span.Value}}, {{.Part.Value}}{{end}}
          {{if .Logs}}if from > logFrom then log = sub(text, logFrom, from - 1) end{{end}}
        end
      elseif from <= #text then
        text, from, expires, at, used, span, part, log = take(text, from, '{{.Tag}}')
      end

      local added, free, more, all = ''
      {{.Algorithm}}
      if free < cost then break end
      {{if .Shown}}left{{.N}}, more{{.N}} = free - cost, more{{end}}

      if all > expires then expires = all end
      if expires > latest then latest = expires end
      local logLength, life, lead = #log + #added, expires - clock, at - clock
      {{with .Packed}}
      -- Only another policy or another clock can have left numbers as large as these.
      if {{.Life.Overflows}} or {{.Lead.Overflows}} then break end
      {{if $limit.Logs}}if {{.LogLength.Overflows}} or {{.Span.Overflows}} then break end{{end}}
      {{.LogLength.Store}} {{.Life.Store}} {{.Lead.Store}} {{.Used.Store}} {{.Span.Store}} {{.Part.Store}}
      {{end}}
      {{if .Logs}}log{{.N}}, added{{.N}} = log, added{{end}}
    end
    {{end}}

    local rest, expires = '', 0
    if from ~= #text + 1 then -- There are other entries to keep, or the logs are cut short.
      if from > #text or find(text, OVERRIDE, from, true) then break end
      if not take then take, unexpired, loosen = looseTools(now) end
      rest, expires = unexpired(text, from)
    end
    {{.Clock.Store}}
    record{{.N}} = heading .. {{.Numbers}} .. {{range .Limits}}{{if .Logs}}log{{.N}} .. added{{.N}} .. {{end}}{{end}}rest
    latest{{.N}} = expires > latest and expires or latest
  end
  {{end}}

  -- As describe does, in shorthand.
  local least, reset, named = FOREVER, 0
  {{range .Shown}}
  {{if .Stops}}if more{{.N}} > {{.Stops}} then more{{.N}} = {{.Stops}} end{{end}}
  if left{{.N}} < least or (left{{.N}} == least and more{{.N}} > reset) then
    least, reset, named = left{{.N}}, more{{.N}}, {{.Named}}
  end
  more{{.N}} = (more{{.N}} - now + 999) / 1000
  if {{.More.Overflows}} then break end
  {{end}}
  reset = (reset + 999) / 1000
  if {{.Reset.Overflows}} then break end
  local line = char({{range .Shown}}{{.Member}}, {{.Left.Bytes}}, {{$.Then}}, {{.More.Bytes}}, {{end}}
    9, {{.Least.Bytes}}, 9, {{.Reset.Bytes}}, named)

  {{range .Records}}{{if .Limits}}
  if {{.Held}} or records[key{{.N}}] then
    records[key{{.N}}], expiries[key{{.N}}] = record{{.N}}, latest{{.N}}
  else
    save(key{{.N}}, record{{.N}}, latest{{.N}})
  end
  {{end}}{{end}}
  reply[place] = line
`))
