// Connects the components and handles the controls. The URL fragment is #PROCESS:CALL, so that a link can
// select a call.

const timeline = new Timeline((call) => selectCall(call));
const list = new CallList((call) => selectCall(call, true));
const panel = new DetailsPanel((call) => selectCall(call, true), searchFor);
const processes = [];

function selectCall(call, zoomIn = false) {
  view.selected = call;
  if (call.position < 0) applyFilters();
  history.replaceState(null, "", `#${getElement("process").selectedIndex + 1}:${call.number}`);
  timeline.reveal(call, zoomIn);
  list.reveal(call);
  panel.draw();
}

function showOverview() {
  view.selected = null;
  history.replaceState(null, "", `#${getElement("process").selectedIndex + 1}`);
  searchFor("");
  panel.draw();
}

function applySearch() {
  const text = getElement("search").value.trim();
  const number = text.match(/^:(\d*)$/)?.[1];
  const hiddenCount = view.applySearch(number === undefined ? text : "");
  getElement("matches").textContent = !view.searching ? "" : `${view.listed.length} found${hiddenCount ? `, ${hiddenCount} hidden` : ""}`;
  list.draw();
  timeline.draw();
  if (view.selected) list.reveal(view.selected);
  return number;
}

function searchFor(text) {
  getElement("search").value = text;
  applySearch();
}

function selectNumber(number) {
  if (view.process.calls.length) selectCall(view.process.findNumberedCall(number), true);
}

function applyFilters() {
  const width = timeline.to - timeline.from;
  view.applyFilters(getElement("queries").checked, getElement("nested").checked);
  const { origin, incomplete, calls } = view.process;
  const hiddenCount = calls.length - view.shown.length;
  const summary = [formatCount(calls.length, "call") + (hiddenCount ? ` (${hiddenCount.toLocaleString("en")} hidden)` : ""), origin];
  getElement("summary").textContent = summary.concat(incomplete ? ["cut off"] : []).join(" · ");
  timeline.reset();
  if (view.selected) timeline.setViewport(view.selected.position - width / 2, width);
  applySearch();
}

function openProcess(index, number) {
  getElement("process").selectedIndex = index;
  view.process = processes[index] ??= new Process(TRACE.processes[index]);
  view.selected = null;
  getElement("queries").checked ||= view.process.calls.every((call) => call.category === "query" || call.nested);
  getElement("nested").checked ||= view.process.calls.length > 0 && view.process.calls.every((call) => call.nested);
  applyFilters();
  panel.draw();
  number ??= view.process.findings.find((finding) => finding.calls.length)?.calls[0].number;
  if (number !== undefined) selectNumber(number);
}

/** Selects the next (`offset` 1) or previous (`offset` -1) call in the list, and wraps at its ends. */
function moveSelection(offset) {
  const { listed, selected } = view;
  const index = selected ? lowerBound(listed, selected.line + (offset > 0)) - (offset < 0) : -(offset < 0);
  if (listed.length) selectCall(listed.at(index % listed.length), view.searching);
}

document.onkeydown = (event) => {
  const pan = (offset) => timeline.setViewport(timeline.from + (timeline.to - timeline.from) * offset, timeline.to - timeline.from);
  const globalActions = { ArrowDown: () => moveSelection(1), ArrowUp: () => moveSelection(-1), Escape: showOverview };
  const actions = event.target === getElement("search") ? { ...globalActions, Enter: () => moveSelection(event.shiftKey ? -1 : 1) } : {
    ...globalActions, "/": () => getElement("search").select(), ArrowLeft: () => pan(-0.2), ArrowRight: () => pan(0.2),
    "+": () => timeline.zoom(0.6), "=": () => timeline.zoom(0.6), "-": () => timeline.zoom(1 / 0.6), 0: () => timeline.zoom(Infinity),
  };
  if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey || event.target === getElement("process")) return;
  event.preventDefault();
  actions[event.key]();
};

function openUrlFragment() {
  const [, process = 1, number] = location.hash.match(/^#(\d+)(?::(\d+))?$/) ?? [];
  openProcess(clamp(process - 1, 0, TRACE.processes.length - 1), number && +number);
}

document.title = `${TRACE.title} · cutape`;
getElement("title").textContent = TRACE.title;
getElement("key").append(...CATEGORIES.toReversed().map((category) => createElement("span", "", createSwatch(category), category)));
for (const { name, calls, findings } of TRACE.processes) {
  getElement("process").add(new Option(`${name}: ${formatCount(calls.length, "call")}${findings.length ? `, ${formatCount(findings.length, "finding")}` : ""}`));
}
getElement("process").hidden = TRACE.processes.length === 1;
getElement("process").onchange = (event) => openProcess(event.target.selectedIndex);
getElement("queries").onchange = getElement("nested").onchange = applyFilters;
getElement("search").oninput = () => {
  const number = applySearch();
  if (number) selectNumber(+number);
};
window.onhashchange = openUrlFragment;
openUrlFragment();
