// The trace data, and the visible, matching and selected calls. Text from the trace enters the DOM only as
// text nodes.

const TRACE = JSON.parse(document.getElementById("trace").textContent);
const SEVERITIES = ["error", "warning", "note"];
/** If several calls share a pixel, the one whose category is last in this list is drawn. */
const CATEGORIES = ["query", "setup", "memory", "event", "wait", "copy", "library", "kernel"];

const getElement = (id) => document.getElementById(id);
const clamp = (value, min, max) => Math.max(min, Math.min(value, max));
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const describeFailure = ({ text }) => `${text.match(/^\w+/)} returned ${text.match(/ -> (\S+)( x\d+)?$/)[1]}`;
/** Matches the kernel name in the text of a call. A demangled name may contain parentheses. */
const KERNEL_PATTERN = /(?<=^\w+ ).+?(?=\(\w+=|\(\.\.\.|$)/;

function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function formatBytes(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 6);
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

/** Returns the index of the first item whose line is at least `line`. */
function lowerBound(items, line) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle].line < line) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Process {
  constructor({ name, origin, incomplete, lanes, calls, arrows, memory, places: locations, findings, kernels, expected_failures: expectedFailures }) {
    Object.assign(this, { name, origin, incomplete });
    this.lanes = lanes.map(([name, isStream]) => ({ name, isStream }));
    this.calls = calls.map(([line, number, thread, stream, category, flags, text]) => ({
      line, number, label: flags & 8 ? String(number) : "", text, category, rank: CATEGORIES.indexOf(category),
      thread: this.lanes[thread], stream: this.lanes[stream],
      nested: !!(flags & 1), failed: !!(flags & 2), isRedundantWait: !!(flags & 4),
      severity: null, position: -1, found: false,
    }));
    this.kernels = kernels.map(({ name, symbol, lines }) => ({ name, symbol, calls: lines.map((line) => this.findCall(line)) }));
    for (const { symbol, calls } of this.kernels) for (const call of calls) call.symbol = symbol;
    this.expectedFailures = expectedFailures.map(([line, reason]) => ({ call: this.findCall(line), reason }));
    this.arrows = arrows.map(([from, to]) => ({ from: this.findCall(from), to: this.findCall(to) }));
    this.memory = memory.map(([line, [device, pinned, managed]]) => ({ line, device, host: pinned + managed }));
    this.locations = locations.map(([line, text]) => ({ line, text }));
    const isCoverageNote = ({ kind }) => kind === "not checked";
    this.coverageNotes = findings.filter(isCoverageNote);
    this.findings = findings.filter((finding) => !isCoverageNote(finding)).map((finding) => ({ ...finding, calls: finding.lines.map((line) => this.findCall(line)).filter(Boolean) }));
    this.findings = this.findings.concat(this.groupFailedCalls());
    this.findings.sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
    for (const { calls, severity } of this.findings) for (const call of calls) call.severity ??= severity;
  }

  findCall(line) {
    const call = this.calls[lowerBound(this.calls, line)];
    return call?.line === line ? call : undefined;
  }

  /** Returns the program's call `number`, or else the one with the nearest lower number, such as its run of queries. */
  findNumberedCall(number) {
    const isNearer = (call, nearest) => call.label && call.number <= number && call.number > (nearest?.number ?? 0);
    return this.calls.reduce((nearest, call) => (isNearer(call, nearest) ? call : nearest), undefined) ?? this.calls[0];
  }

  getSourceLocation(call) {
    return call.nested ? undefined : this.locations[lowerBound(this.locations, call.line + 1) - 1]?.text;
  }

  /** Returns the program's failed calls as findings, grouped by function and status. */
  groupFailedCalls() {
    const groups = new Map();
    for (const call of this.calls.filter((call) => call.failed && !call.nested)) {
      const message = describeFailure(call);
      if (!groups.has(message)) groups.set(message, { severity: "error", kind: "failed call", message, calls: [], unrelated: true });
      groups.get(message).calls.push(call);
    }
    return [...groups.values()];
  }
}

const view = {
  process: null,
  /** The calls on the timeline. Each call's `position` is its index in this array. */
  shown: [],
  /** The calls in the list: all of `shown`, or those that match the search. */
  listed: [],
  searching: false,
  selected: null,

  /** Rebuilds `shown`. The selected call and each call with a finding are always included. */
  applyFilters(queries, nested) {
    const passesFilters = (call) => (queries || call.category !== "query") && (nested || !call.nested);
    this.shown = [];
    for (const call of this.process.calls) {
      const isShown = passesFilters(call) || call.severity || call === this.selected;
      call.position = isShown ? this.shown.push(call) - 1 : -1;
    }
  },

  /**
   * Matches the calls that contain every word of `text`, and returns the number of matches that are filtered out. A
   * word that ends in a digit must end a number, so that mem#7 does not match mem#70.
   */
  applySearch(text) {
    const toPattern = (word) => word.replace(/[^\w]/g, "\\$&") + (/\d$/.test(word) ? "(?!\\d)" : "");
    const patterns = text.split(/\s+/).filter(Boolean).map((word) => new RegExp(toPattern(word), "i"));
    const matchesCall = (call, pattern) => [call.text, call.stream?.name, call.symbol].some((text) => text && pattern.test(text));
    this.searching = patterns.length > 0;
    let hiddenCount = 0;
    for (const call of this.process.calls) {
      call.found = this.searching && patterns.every((pattern) => matchesCall(call, pattern));
      hiddenCount += call.found && call.position < 0;
    }
    this.listed = this.searching ? this.shown.filter((call) => call.found) : this.shown;
    return hiddenCount;
  },
};

/** Returns `text` as syntax-highlighted nodes. If `onObject` is given, each object ID is a button that calls it. */
function highlightCall(text, onObject) {
  const MAX_LENGTH = 4000;
  const pattern = new RegExp(
    [
      /(?<function>^\w+)/, new RegExp(`(?<kernel>${KERNEL_PATTERN.source})`), /(?<string>"(?:\\.|[^"\\])*")/, /(?<object>\b[a-z]+#\d+)/,
      /(?<label>\b\w+=|[(){}[\],])/, /(?<data><\d+ bytes \w+>?)/, /(?<status>(?<= -> )[A-Z]\w+)/,
    ].map((part) => part.source).join("|"),
    "g",
  );
  const [fragment, truncated] = [document.createDocumentFragment(), text.slice(0, MAX_LENGTH)];
  let end = 0;
  for (const match of truncated.matchAll(pattern)) {
    const part = Object.keys(match.groups).find((name) => match.groups[name]);
    const isButton = part === "object" && onObject;
    const node = createElement(isButton ? "button" : "span", part, match[0]);
    if (isButton) Object.assign(node, { title: "List all calls that refer to this object", onclick: () => onObject(match[0]) });
    fragment.append(truncated.slice(end, match.index), node);
    end = match.index + match[0].length;
  }
  fragment.append(truncated.slice(end), text.length > MAX_LENGTH ? "…" : "");
  return fragment;
}

function createSwatch(category) {
  const node = createElement("span", "swatch");
  node.style.background = `var(--${category})`;
  return node;
}
