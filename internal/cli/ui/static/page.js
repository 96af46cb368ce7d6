// Keeps the page current. The server renders all text; this fetches the page again, and changes
// only the nodes that differ, so that nothing flickers and the scroll position stays.
import { draw } from "./chart.js"

const refreshEvery = 2000

function holdsSelection(node) {
	const selection = getSelection()
	return !selection.isCollapsed && selection.containsNode(node, true)
}

// patch makes a node equal to a fresh one of the same kind, and returns it.
function patch(node, fresh) {
	if (node.nodeType !== Node.ELEMENT_NODE) {
		if (node.data !== fresh.data) node.data = fresh.data
		return node
	}
	if (node.matches(".selectable") && holdsSelection(node)) {
		node.classList.add("paused")
		return node
	}
	for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
		const value = fresh.getAttribute(name)
		if (value === null) node.removeAttribute(name)
		else if (value !== node.getAttribute(name)) node.setAttribute(name, value)
	}
	if (!node.matches("[data-chart]")) patchChildren(node, fresh)
	return node
}

function patchChildren(parent, fresh) {
	const unused = [...parent.childNodes]
	const children = [...fresh.childNodes].map(child => {
		const match = unused.findIndex(old => old.nodeName === child.nodeName && old.dataset?.key === child.dataset?.key)
		return match < 0 ? child : patch(unused.splice(match, 1)[0], child)
	})
	unused.forEach(old => old.remove())
	let next = parent.firstChild
	for (const child of children) {
		// Moving a node would drop its selection, so the others move around it.
		if (child === next || (child.parentNode === parent && holdsSelection(child))) next = child.nextSibling
		else parent.insertBefore(child, next)
	}
}

// fetchPage resolves to the page as it is now, or to null if the server does not answer.
function fetchPage() {
	return new Promise(resolve => {
		const request = Object.assign(new XMLHttpRequest(), { responseType: "document", timeout: 8000 })
		request.onloadend = () => resolve(request.response?.getElementById("page") ? request.response : null)
		request.open("GET", location.href)
		request.send()
	})
}

// showDisconnected marks the figures as old. The next patch undoes it.
function showDisconnected() {
	const notice = document.getElementById("disconnected")
	notice.hidden = false
	notice.firstChild.textContent = "The page cannot reach peakquota ui."
	notice.lastChild.textContent = "The figures below are old. The page recovers by itself when the command runs again."
	document.getElementById("page").classList.add("old")
}

const event = (target, name) => new Promise(resolve => target.addEventListener(name, resolve, { once: true }))

for (;;) {
	draw(document.querySelectorAll("[data-chart]"))
	await new Promise(resolve => setTimeout(resolve, refreshEvery))
	if (document.hidden) {
		document.title = "peakquota" // A tab that nobody sees reads nothing, so it has no verdict.
		await event(document, "visibilitychange")
	}
	const fresh = await fetchPage()
	document.title = fresh?.title ?? "Disconnected · peakquota"
	if (fresh) patch(document.getElementById("page"), fresh.getElementById("page"))
	else showDisconnected()
}
