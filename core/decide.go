package core

// decide takes a request through a zone. It is the one path for every policy and proxy.
func decide(z *Zone, r *Request, earlier *Decision) *Decision {
	if len(z.closed) != 0 {
		return decideAfterClose(z, r, earlier)
	}
	e := z.engine
	v := &visit{engine: e, request: r, started: e.clock()}
	d := &Decision{Zone: e.zone, Result: Allowed, earlier: earlier, visit: v}
	z.steps(d)
	if d.earlier != nil {
		joinHeaders(d)
	}
	if !(v.counted || e.setClock) {
		record(d, v, e)
	}
	if v.waited {
		flushIfClosed(z)
	}
	return d
}

// flushIfClosed counts a request whose engine may have been retired while it waited.
func flushIfClosed(z *Zone) {
	if len(z.closed) != 0 {
		z.engine.recorder.Flush()
	}
}

// decideAfterClose serves a request that a reload has overtaken. The zone's engine may
// have been retired by now, so it asks the registry for one.
func decideAfterClose(z *Zone, r *Request, earlier *Decision) *Decision {
	ref := process.borrow(z)
	defer process.giveBack(ref)
	return decide(&Zone{engine: ref.engine, steps: ref.steps, ref: ref}, r, earlier)
}

// A step works on a decision, which starts as Allowed. Most steps wrap the next one, as middleware
// does. They are closures that are built at load, so a policy pays only for those that it uses.
type step func(d *Decision)

// allSteps returns a policy's steps. A request meets them from the last line to the first.
func allSteps(e *engine) step {
	steps := withOverrides(e, limitSteps(e))
	steps = withPublicName(e, steps)
	steps = withCORS(e, steps)
	steps = withToken(e, steps)
	return withIgnored(e, steps)
}

// limitSteps returns the steps that a request meets unless it is blocked.
func limitSteps(e *engine) step {
	steps := checkLimits(e, e.rules.Fixed)
	steps = withExemption(e, steps)
	steps = withDelay(e, steps)
	steps = withCharges(e, steps)
	steps = withCapacity(e, steps)
	steps = withPreflightBans(e, steps)
	steps = withSkip(e, steps)
	return withStatusPage(e, steps)
}
