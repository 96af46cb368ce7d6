package core

import "text/template"

// shortcutLua is claimLua written out for one selection, with no loops over limits, and
// only for a claim that turns out plain. At the first sign of anything else it returns
// nothing, having changed nothing. Its data is a shortcutOutline.
var shortcutLua = template.Must(template.New("shortcut").Parse(`
local times = { {{range .Offsets}}{{.}}, {{end}} }
for i = 1, #times do
  local t1, t2, t3, t4, t5, t6 = byte(ARGV[3], times[i], times[i] + 5)
  times[i] = t1*2^40 + t2*2^32 + t3*2^24 + t4*2^16 + t5*2^8 + t6
end

-- The selection that it is for, unless the phase is another than was expected.
local shortcutWire = times[1] <= now and now < times[2] and '{{.Wire}}'

local function shortcut()
  local now, byte, char, sub, cost, text, from = now, byte, char, sub, {{.Cost}}

  {{range $record := .Records}}
  local key{{.N}}, rest{{.N}}, latest{{.N}} = KEYS[keysBefore + {{.N}}], '', 0
  {{range .Earlier}}if key{{$record.N}} == key{{.}} then return end {{end}}
  text, from = records[key{{.N}}] or redis.call('GET', key{{.N}}) or EMPTY, FIRST
  if byte(text) ~= FORMAT then return end

  {{range .Limits}}
  local head{{.N}}, log{{.N}}, added{{.N}}, left{{.N}}, more{{.N}}
  do
    local tag, size, length, count = '{{.Tag}}', {{.Size}}, {{.Span}}, {{.Count}}
    {{if .Period}}local start, finish = {{.Period}}{{end}}` + takeLua + `
    local added, free, more, all = ''
    {{.Algorithm}}
    if free < cost then return end

    if all > expires then expires = all end
    if expires > latest{{$record.N}} then latest{{$record.N}} = expires end
    {{if .Logs}}local logLength = #log + #added
    log{{.N}}, added{{.N}} = log, added{{end}}
    head{{.N}}, left{{.N}}, more{{.N}} = {{.Head}}, free - cost, more
  end
  {{end}}

  if from <= #text then -- There are other entries to keep.
    if find(text, OVERRIDE, from, true) then return end
    local others, expires = unexpired(text, from)
    rest{{.N}}, latest{{.N}} = others, math.max(latest{{.N}}, expires)
  end
  {{end}}

  -- As describe does.
  local least, reset, template = FOREVER, 0
  {{range .Shown}}
  {{if .Stops}}if more{{.N}} > {{.Stops}} then more{{.N}} = {{.Stops}} end{{end}}
  if left{{.N}} < least or (left{{.N}} == least and more{{.N}} > reset) then
    least, reset, template = left{{.N}}, more{{.N}}, '{{$.Members}}\t{{.Size}}\t%d\t%d\t{{.Tag}}'
  end
  {{end}}
  local line = format(template, {{range .Shown}}left{{.N}}, (more{{.N}} - now + 999) / 1000, {{end}}least, (reset + 999) / 1000)

  {{range .Records}}{{if .Limits}}
  text = EMPTY .. {{range .Limits}}head{{.N}} .. '{{.Tag}}' .. {{if .Logs}}log{{.N}} .. added{{.N}} .. {{end}}{{end}}rest{{.N}}
  if {{.Held}} or records[key{{.N}}] then
    records[key{{.N}}], expiries[key{{.N}}] = text, latest{{.N}}
  else
    save(key{{.N}}, text, latest{{.N}})
  end
  {{end}}{{end}}
  return line
end
`))

// noShortcutLua stands in for a shortcut in a script that has none.
const noShortcutLua = `
local shortcutWire, shortcut`
