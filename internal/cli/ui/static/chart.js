// Draws the charts with uPlot. Each element's data-chart holds a chart, as chart.go defines it.
// Step i covers i to i+1 on the x axis, and the server has already written every time as text.

const plots = new Map() // by element: its uPlot, and the JSON that it shows

const style = name => getComputedStyle(document.documentElement).getPropertyValue("--" + name)
const font = (scale = 1) => `${11 * scale}px ${style("sans")}`
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 })

// draw brings these elements up to date, and forgets those that have left the page.
export function draw(elements) {
	for (const [element, { plot }] of plots) {
		if (element.isConnected) continue
		plot.destroy()
		resizes.unobserve(element)
		plots.delete(element)
	}
	for (const element of elements) {
		const json = element.dataset.chart
		if (plots.get(element)?.json === json) continue
		const chart = JSON.parse(json)
		const plot = plots.get(element)?.plot ?? create(element, chart)
		plot.chart = chart
		plot.setData(columns(chart))
		plots.set(element, { plot, json })
	}
}

// layers puts the series in the order of drawing: the bars from the top of the stack down, and then the lines.
const layers = all => [...all.filter(s => s.bars).reverse(), ...all.filter(s => !s.bars)]

// columns stacks the bars. Each reaches down to the axis, and the next is drawn over it.
function columns(chart) {
	const sums = chart.times.map(() => 0)
	const stack = s => ({ ...s, values: s.values.map((value, i) => (sums[i] += value + (s.expected?.[i] ?? 0))) })
	return [chart.times.map((_, i) => i + 0.5), ...layers(chart.series.map(s => (s.bars ? stack(s) : s))).map(s => s.values)]
}

function create(element, chart) {
	const axis = { stroke: () => style("muted"), font: font(), ticks: { show: false } }
	const plot = new uPlot({
		...size(element),
		padding: [8, 4, 0, 0],
		legend: { show: false },
		cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
		scales: {
			x: { time: false, range: u => [0, u.chart?.times.length ?? 1] },
			y: { range: (u, min, max) => [0, Math.max(max, 1) * 1.18] },
		},
		axes: [
			{ ...axis, size: 24, grid: { show: false }, splits: u => ticks(u).map(t => t.at), values: u => ticks(u).map(t => t.text) },
			{
				...axis, size: 40, space: 24, grid: { stroke: () => style("line"), width: 1 },
				filter: (u, all) => all.map(value => (Number.isInteger(value) ? value : null)),
				values: (u, all) => all.map(value => (value === null ? "" : compact.format(value))),
			},
		],
		series: [{}, ...layers(chart.series).map(series)],
		hooks: { drawClear: [shadePeakHours], draw: [fadeRunningSteps, markHighest], setCursor: [showValues] },
	}, [[], ...chart.series.map(() => [])], element)
	plot.over.append(Object.assign(document.createElement("div"), { className: "tip" }))
	resizes.observe(element)
	return plot
}

function series({ name, bars }) {
	const colour = () => style(name)
	if (bars) return { fill: colour, width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.8, 40] }) }
	return { stroke: colour, width: 1.5, dash: [4, 3], points: { show: false }, paths: level }
}

// level draws each value as a line across its step, so that a lone value shows too.
function level(u, index) {
	const stroke = new Path2D()
	u.data[index].forEach((value, i, all) => {
		if (value === null) return
		const y = u.valToPos(value, "y", true)
		if (i === 0 || all[i - 1] === null) stroke.moveTo(u.valToPos(i, "x", true), y)
		stroke.lineTo(u.valToPos(i, "x", true), y)
		stroke.lineTo(u.valToPos(i + 1, "x", true), y)
	})
	return { stroke }
}

// ticks leaves out the labels for which there is no room.
function ticks(u) {
	const all = u.chart?.ticks ?? []
	const every = Math.ceil((all.length * 44) / (u.width - 40))
	return all.filter((tick, i) => i % every === 0 && (1 - tick.at / u.chart.times.length) * u.width > 18)
}

function shadePeakHours(u) {
	u.ctx.save()
	u.ctx.fillStyle = style("peak")
	for (const span of u.chart?.peaks ?? []) {
		const [from, to] = span.map(at => u.valToPos(at, "x", true))
		u.ctx.fillRect(from, u.bbox.top, to - from, u.bbox.height)
	}
	u.ctx.restore()
}

function fadeRunningSteps(u) {
	if (!u.chart) return
	const x = u.valToPos(u.chart.running, "x", true)
	u.ctx.save()
	Object.assign(u.ctx, { fillStyle: style("card"), globalAlpha: 0.4 })
	u.ctx.fillRect(x, u.bbox.top, u.bbox.left + u.bbox.width - x, u.bbox.height)
	u.ctx.restore()
}

function markHighest(u) {
	const mark = u.chart?.highest
	if (!mark) return
	const { ctx } = u
	const x = u.valToPos(mark.at + 0.5, "x", true)
	const y = u.valToPos(u.data[1][mark.at], "y", true) - 3 * devicePixelRatio
	const side = x > u.bbox.left + u.bbox.width / 2 ? -1 : 1
	ctx.save()
	Object.assign(ctx, { fillStyle: style("text"), font: font(devicePixelRatio), textBaseline: "bottom", textAlign: side < 0 ? "right" : "left" })
	ctx.beginPath()
	for (const [dx, dy] of [[0, 0], [-4, -7], [4, -7]]) ctx.lineTo(x + dx * devicePixelRatio, y + dy * devicePixelRatio)
	ctx.fill()
	ctx.fillText(mark.text, x + side * 8 * devicePixelRatio, y + devicePixelRatio)
	ctx.restore()
}

function showValues(u) {
	const { idx, left } = u.cursor
	const tip = u.over.querySelector(".tip")
	if (!tip) return
	const known = u.chart?.series.filter(s => s.values[idx] != null) ?? []
	tip.textContent = known.length ? [u.chart.times[idx], ...known.map(s => `${s.values[idx].toLocaleString("en")} ${s.name}`)].join("\n") : ""
	tip.style.left = (left > u.over.clientWidth / 2 ? left - tip.offsetWidth - 10 : left + 10) + "px"
}

const size = element => ({ width: element.clientWidth, height: element.clientHeight })
const resizes = new ResizeObserver(entries => entries.forEach(({ target }) => plots.get(target)?.plot.setSize(size(target))))

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plots.forEach(({ plot }) => plot.redraw()))
