// The overview of a process, which the side panel shows while no call is selected.

const MAX_OVERVIEW_ROWS = 100;

/** Returns a table of `groups` by descending size. A click on a row lists its calls and selects the first. */
function createCountTable(title, className, groups, panel) {
  const maxCount = groups.reduce((max, { calls }) => Math.max(max, calls.length), 1);
  const createRow = ({ name, symbol, calls }) => {
    const onclick = () => {
      panel.onSearch(symbol ?? name);
      panel.onSelect(calls[0]);
    };
    const button = Object.assign(createElement("button", className, name), { title: symbol ?? name, onclick });
    const row = createElement("div", "count-row", createElement("span", "count", calls.length.toLocaleString("en")), button);
    row.style.setProperty("--share", `${(100 * calls.length) / maxCount}%`);
    return row;
  };
  const rows = groups.toSorted((a, b) => b.calls.length - a.calls.length).slice(0, MAX_OVERVIEW_ROWS).map(createRow);
  const omitted = groups.length > rows.length ? `and ${groups.length - rows.length} more` : "";
  return createElement("div", "counts", createElement("h2", "", title), ...rows, omitted);
}

function createExpectedFailureList({ expectedFailures }, panel) {
  const groups = Map.groupBy(expectedFailures, ({ call, reason }) => `${describeFailure(call)}: ${reason}. `);
  const items = [...groups].map(([title, failures]) => panel.createLinks(title, failures.map(({ call }) => call)));
  return createElement("details", "", createElement("summary", "", formatCount(expectedFailures.length, "expected failure")), ...items);
}

function createOverview(process, panel) {
  const { kernels, calls, memory, expectedFailures, coverageNotes } = process;
  const launchCount = kernels.reduce((count, { calls }) => count + calls.length, 0);
  const title = `${formatCount(kernels.length, "kernel")}, launched ${formatCount(launchCount, "time")}`;
  const isOtherWork = (call) => call.label && !call.symbol && ["kernel", "library", "copy"].includes(call.category);
  const otherWork = [...Map.groupBy(calls.filter(isOtherWork), (call) => call.text.match(/^\w+/)[0])].map(([name, calls]) => ({ name, calls }));
  const peakBytes = memory.reduce((peak, { device }) => Math.max(peak, device), 0);
  return [
    createCountTable(kernels.length ? title : "No kernels", "kernel", kernels, panel),
    otherWork.length ? createCountTable("Other work", "function", otherWork, panel) : "",
    peakBytes ? createElement("p", "", `Peak device memory: ${formatBytes(peakBytes)}`) : "",
    expectedFailures.length ? createExpectedFailureList(process, panel) : "",
    ...coverageNotes.map((note) => panel.createCard({ ...note, calls: [] })),
  ];
}
