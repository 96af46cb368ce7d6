-- wrk's script: the clients take turns. Arguments: a name for them, and how many.
local requests, turn = {}, 0

function init(args)
  for i = 1, tonumber(args[2]) do
    requests[i] = wrk.format(nil, nil, {["X-Api-Key"] = args[1] .. "-" .. i})
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local e = summary.errors
  print("result", summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    e.status, e.connect + e.read + e.write + e.timeout)
end
