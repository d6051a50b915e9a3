// Draws the lanes, the dependency arrows and the memory plot. It draws only the viewport, and each pixel of a
// lane once.

class Timeline {
  static GUTTER_WIDTH = 150;
  static MARGIN = 14;
  static OVERVIEW_HEIGHT = 22;
  static AXIS_HEIGHT = 22;
  static LANE_HEIGHT = 28;
  static PLOT_HEIGHT = 64;
  /** The width of a call's box, in pixels, at which its name fits. */
  static MIN_LABELLED_WIDTH = 56;
  static MAX_ARROWS = 250;
  static MIN_VISIBLE_CALLS = 6;

  constructor(onSelect) {
    this.canvas = getElement("canvas");
    this.pen = this.canvas.getContext("2d");
    /** The call positions at the left and right edges of the viewport. */
    [this.from, this.to] = [0, 1];
    /** The y coordinate of each visible lane. */
    this.tops = new Map();
    this.addEventListeners(onSelect);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
    window.addEventListener("resize", () => this.draw());
  }

  get plotWidth() { return this.canvas.clientWidth - Timeline.GUTTER_WIDTH - Timeline.MARGIN; }
  toX(position) { return Timeline.GUTTER_WIDTH + (position - this.from) * this.scale; }
  toPosition(x) { return this.from + (x - Timeline.GUTTER_WIDTH) / this.scale; }

  /** Call this when `view.shown` has changed. */
  reset() {
    for (const lane of view.process.lanes) [lane.first, lane.last] = [Infinity, -1];
    for (const { thread, stream, position } of view.shown) {
      for (const lane of [thread, stream ?? thread]) [lane.first, lane.last] = [Math.min(lane.first, position), position];
    }
    this.lanes = view.process.lanes.filter((lane) => lane.last >= 0);
    this.lanes.sort((a, b) => a.isStream - b.isStream || a.name.localeCompare(b.name, "en", { numeric: true }));
    this.callsWithFindings = view.shown.filter((call) => call.severity);
    this.setViewport(0, view.shown.length);
  }

  setViewport(from, width) {
    const callCount = Math.max(view.shown.length, Timeline.MIN_VISIBLE_CALLS);
    width = clamp(width, Timeline.MIN_VISIBLE_CALLS, callCount);
    this.from = clamp(from, 0, callCount - width);
    this.to = this.from + width;
    this.draw();
  }

  zoom(factor, around = (this.from + this.to) / 2) {
    const old = this.to - this.from;
    const width = clamp(old * factor, Timeline.MIN_VISIBLE_CALLS, Math.max(view.shown.length, Timeline.MIN_VISIBLE_CALLS));
    this.setViewport(around - ((around - this.from) * width) / old, width);
  }

  /** Scrolls a call into view. If `zoomIn` is set, also zooms until the names of calls are readable. */
  reveal({ position }, zoomIn) {
    const width = zoomIn ? Math.min(this.to - this.from, this.plotWidth / Timeline.MIN_LABELLED_WIDTH) : this.to - this.from;
    const isInView = position >= this.from && position + 1 <= this.to && width === this.to - this.from;
    this.setViewport(isInView ? this.from : position + 0.5 - width / 2, width);
  }

  addEventListeners(onSelect) {
    const { canvas } = this;
    let drag = null;
    const centreOn = (x) => {
      const width = this.to - this.from;
      this.setViewport(((x - Timeline.GUTTER_WIDTH) / this.plotWidth) * view.shown.length - width / 2, width);
    };
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const [deltaX, deltaY] = (event.shiftKey ? [event.deltaY || event.deltaX, 0] : [event.deltaX, event.deltaY]);
      if (Math.abs(deltaX) > Math.abs(deltaY)) this.setViewport(this.from + deltaX / this.scale, this.to - this.from);
      else this.zoom(Math.exp(clamp(deltaY, -120, 120) / 300), clamp(this.toPosition(event.offsetX), this.from, this.to));
    }, { passive: false });
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      drag = { x: event.offsetX, from: this.from, moved: false, inOverview: event.offsetY < Timeline.OVERVIEW_HEIGHT };
      if (drag.inOverview) centreOn(event.offsetX);
    };
    canvas.onpointermove = (event) => {
      this.updateTooltip(drag ? null : this.findCallAt(event), event);
      if (!drag) return;
      drag.moved ||= Math.abs(event.offsetX - drag.x) > 3;
      if (drag.inOverview) centreOn(event.offsetX);
      else if (drag.moved) this.setViewport(drag.from - (event.offsetX - drag.x) / this.scale, this.to - this.from);
    };
    canvas.onpointerup = (event) => {
      const call = drag && !drag.moved && this.findCallAt(event);
      drag = null;
      if (call) onSelect(call);
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = () => this.updateTooltip(null);
    canvas.ondblclick = () => this.setViewport(0, view.shown.length);
  }

  /** Returns the nearest call within four pixels of the pointer, in the lane under the pointer. */
  findCallAt({ offsetX, offsetY }) {
    const [lane] = [...this.tops].find(([, top]) => offsetY >= top && offsetY < top + this.laneHeight) ?? [];
    if (!lane || offsetX < Timeline.GUTTER_WIDTH) return null;
    const centre = Math.floor(this.toPosition(offsetX));
    for (let distance = 0; distance <= 4 / this.scale; distance++) {
      const near = [view.shown[centre - distance], view.shown[centre + distance]];
      const call = near.find((call) => call?.thread === lane || call?.stream === lane);
      if (call) return call;
    }
    return null;
  }

  updateTooltip(call, event) {
    const tip = getElement("tip");
    tip.hidden = !call;
    this.canvas.style.cursor = call ? "pointer" : "";
    if (!call) return;
    tip.replaceChildren(createElement("span", "location", `${call.label}  `), highlightCall(call.text.slice(0, 400)));
    tip.style.left = "0";
    tip.style.left = `${clamp(event.offsetX + 12, 0, this.canvas.clientWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${event.offsetY + 18}px`;
  }

  draw() {
    this.scale = this.plotWidth / (this.to - this.from);
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.paint();
    });
  }

  paint() {
    const { canvas, pen } = this;
    const { GUTTER_WIDTH, OVERVIEW_HEIGHT, AXIS_HEIGHT, LANE_HEIGHT, PLOT_HEIGHT } = Timeline;
    const lanesTop = OVERVIEW_HEIGHT + AXIS_HEIGHT;
    const lanesHeight = clamp(this.lanes.length * LANE_HEIGHT, LANE_HEIGHT, Math.max(innerHeight * 0.36, 2 * LANE_HEIGHT));
    const [width, height] = [canvas.clientWidth, Math.round(lanesTop + lanesHeight + PLOT_HEIGHT)];
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    [pen.font, pen.textBaseline] = ["11px system-ui, sans-serif", "middle"];
    const style = getComputedStyle(canvas);
    const names = [...CATEGORIES, ...SEVERITIES, "background", "panel", "border", "text", "muted", "selection", "accent"];
    this.colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));

    // If not all lanes fit, omit those whose calls are all before or all after the viewport.
    const fits = this.lanes.length * LANE_HEIGHT <= lanesHeight;
    const lanes = this.lanes.filter((lane) => fits || (lane.last + 1 > this.from && lane.first < this.to));
    this.laneHeight = Math.min(LANE_HEIGHT, lanesHeight / lanes.length);
    this.tops = new Map(lanes.map((lane, row) => [lane, lanesTop + row * this.laneHeight]));
    const calls = view.shown.slice(Math.floor(this.from), Math.ceil(this.to));

    this.paintOverview();
    this.paintLaneNames(width);
    this.paintMemory(height - PLOT_HEIGHT, width);
    pen.beginPath();
    pen.rect(GUTTER_WIDTH, OVERVIEW_HEIGHT, this.plotWidth, height);
    pen.clip();
    this.paintAxis(height);
    this.paintCalls(calls);
    this.paintArrows();
    if (this.scale >= 8 && this.laneHeight >= 16) this.paintLabels(calls);
    this.paintFindings(calls);
  }

  drawRect(colour, x, y, width, height, alpha = 1) {
    [this.pen.fillStyle, this.pen.globalAlpha] = [this.colours[colour], alpha];
    this.pen.fillRect(x, y, width, height);
    this.pen.globalAlpha = 1;
  }

  /** Truncates `text` to `maxWidth` pixels, and draws nothing if fewer than four characters fit. */
  drawText(colour, text, x, y, maxWidth = Infinity) {
    const { pen } = this;
    let truncated = text.slice(0, 80);
    while (truncated.length > 4 && pen.measureText(truncated).width > maxWidth) truncated = `${truncated.slice(0, -2)}…`;
    pen.fillStyle = this.colours[colour];
    if (pen.measureText(truncated).width <= maxWidth) pen.fillText(truncated, x, y);
  }

  /** Draws the whole trace as a strip, with the viewport, the search matches and the findings. */
  paintOverview() {
    const { GUTTER_WIDTH, MARGIN } = Timeline;
    const callCount = Math.max(view.shown.length, this.to);
    const x = (position) => GUTTER_WIDTH + (position / callCount) * this.plotWidth;
    const drawTicks = (calls, getColour) => {
      let last = -1;
      for (const call of calls) {
        const index = Math.floor(x(call.position + 0.5));
        if (index > last) this.drawRect(getColour(call), (last = index) - 1, 7, 2, 12);
      }
    };
    this.drawText("muted", "all calls", MARGIN, 13);
    this.drawRect("border", GUTTER_WIDTH, 10, this.plotWidth, 6);
    this.drawRect("accent", x(this.from), 8, Math.max(x(this.to) - x(this.from), 3), 10, 0.35);
    if (view.searching) drawTicks(view.listed, () => "accent");
    drawTicks(this.callsWithFindings, (call) => call.severity);
  }

  paintLaneNames(width) {
    const { GUTTER_WIDTH, MARGIN, OVERVIEW_HEIGHT, AXIS_HEIGHT } = Timeline;
    this.drawText("muted", "call", MARGIN, OVERVIEW_HEIGHT + AXIS_HEIGHT / 2);
    let nextLabelY = OVERVIEW_HEIGHT + AXIS_HEIGHT + 5;
    for (const [lane, top] of this.tops) {
      if (lane.isStream) this.drawRect("panel", 0, top, width, this.laneHeight);
      if (this.laneHeight >= 8) this.drawRect("border", 0, Math.round(top), width, 1, 0.7);
    }
    for (const [lane, top] of this.tops) {
      const middle = top + this.laneHeight / 2;
      if (middle < nextLabelY) continue;
      this.drawText("text", lane.name, MARGIN, middle + 1, GUTTER_WIDTH - MARGIN - 4);
      nextLabelY = middle + 12;
    }
  }

  paintAxis(height) {
    const { OVERVIEW_HEIGHT, AXIS_HEIGHT } = Timeline;
    const minStep = Math.max(90 / this.scale, 1);
    const step = [1, 2, 5, 10].map((candidate) => candidate * 10 ** Math.floor(Math.log10(minStep))).find((candidate) => candidate >= minStep);
    for (let index = Math.floor(this.from / step) * step; index < Math.min(this.to, view.shown.length); index += step) {
      this.drawRect("border", Math.round(this.toX(index)), OVERVIEW_HEIGHT + 5, 1, height, 0.6);
      this.drawText("muted", String(view.shown[index].number), this.toX(index) + 4, OVERVIEW_HEIGHT + AXIS_HEIGHT / 2);
    }
    if (view.selected) this.drawRect("accent", this.toX(view.selected.position), OVERVIEW_HEIGHT + AXIS_HEIGHT, Math.max(this.scale, 2), height, 0.13);
  }

  paintCalls(calls) {
    const inset = Math.min(5, this.laneHeight / 5);
    const width = this.scale >= 4 ? this.scale - 1.5 : Math.max(this.scale, 1);
    const rank = (call) => call.rank + (call.found ? CATEGORIES.length : 0);
    const paint = (lane, { call, x }) => {
      const alpha = view.searching && !call.found ? 0.15 : call.nested ? 0.5 : call.stream && !lane.isStream ? 0.55 : 1;
      this.drawRect(call.category, x, this.tops.get(lane) + inset, width, Math.max(this.laneHeight - 2 * inset, 1), alpha);
    };
    const pending = new Map();
    const add = (lane, call, x) => {
      const previous = pending.get(lane);
      if (!previous) return pending.set(lane, { call, x });
      if (previous.x !== x) paint(lane, previous);
      if (previous.x !== x || rank(call) > rank(previous.call)) [previous.call, previous.x] = [call, x];
    };
    for (const call of calls) {
      const x = this.scale >= 1 ? this.toX(call.position) : Math.floor(this.toX(call.position));
      add(call.thread, call, x);
      if (call.stream) add(call.stream, call, x);
    }
    pending.forEach((previous, lane) => paint(lane, previous));
  }

  static shortenName(name) {
    const core = name.replace(/^cu(?=[A-Z])|(_v\d)?(_pt..)?$/g, "").replace(/^(Stream|Event|Ctx|DevicePrimaryCtx)|Async$/g, "");
    const known = { LaunchKernel: "Launch", Synchronize: "Sync", WaitEvent: "Wait" };
    return known[core] ?? core.replace(/^Mem(cpy(?=[A-Z]to)|(?=[A-Z]))/, "");
  }

  /** Draws each name inside its call's box, or after the box if the lane has more free space there. */
  paintLabels(calls) {
    const nextXByLane = new Map();
    for (const call of calls.toReversed()) {
      const [name, kernel] = [call.text.match(/^\w+/)[0], call.text.match(KERNEL_PATTERN)?.[0]];
      const x = this.toX(call.position);
      for (const lane of [call.thread, call.stream].filter(Boolean)) {
        const [label, y] = [(lane.isStream && kernel) || Timeline.shortenName(name), this.tops.get(lane) + this.laneHeight / 2 + 1];
        const [inside, beside] = [this.scale - 6, (nextXByLane.get(lane) ?? this.toX(this.to)) - x - this.scale - 5];
        const isTranslucent = !lane.isStream || call.nested;
        if (view.searching && !call.found);
        else if (inside >= this.pen.measureText(label).width || inside > beside) this.drawText(isTranslucent ? "text" : "background", label, x + 3, y, inside);
        else this.drawText("text", label, x + this.scale + 2, y, beside);
        nextXByLane.set(lane, x);
      }
    }
  }

  /**
   * Returns the centre of a call's box in its stream lane, or else in its thread lane. A hidden lane is placed below
   * the others.
   */
  anchor(call) {
    const top = this.tops.get(call.stream ?? call.thread) ?? Timeline.OVERVIEW_HEIGHT + Timeline.AXIS_HEIGHT + this.tops.size * this.laneHeight;
    return [this.toX(call.position + 0.5), top + this.laneHeight / 2];
  }

  drawArrow(from, to, colour, dashes = []) {
    const { pen } = this;
    const [[x0, y0], [x1, y1]] = [this.anchor(from), this.anchor(to)];
    // The arrow starts and ends at the edges of the boxes, so that it does not cover their labels.
    const [edge, down] = [Math.max(this.laneHeight / 2 - 5, 0), y1 > y0 ? 1 : -1];
    const startDirection = y0 === y1 ? 1 : down;
    const [start, end, bend] = [y0 + startDirection * edge, y1 - down * edge, Math.max(Math.abs(y1 - y0) / 2 - edge, 12)];
    pen.strokeStyle = pen.fillStyle = this.colours[colour];
    pen.setLineDash(dashes);
    pen.beginPath();
    pen.moveTo(x0, start);
    pen.bezierCurveTo(x0, start + startDirection * bend, x1, end - down * bend, x1, end - down * 4);
    pen.stroke();
    pen.setLineDash([]);
    this.drawTriangle(x1, end, 3.5, -down * 6);
  }

  drawTriangle(x, y, halfWidth, rise) {
    this.pen.beginPath();
    [[x, y], [x - halfWidth, y + rise], [x + halfWidth, y + rise]].forEach(([x, y]) => this.pen.lineTo(x, y));
    this.pen.fill();
  }

  paintArrows() {
    const isVisible = ({ from, to }) => from.position >= 0 && to.position + 1 > this.from && from.position < this.to;
    const arrows = view.process.arrows.filter(isVisible);
    for (const { from, to } of arrows) {
      const isSelected = from === view.selected || to === view.selected;
      this.pen.lineWidth = isSelected ? 2 : 1;
      // Arrows fade as the view zooms out, because they would hide the calls.
      this.pen.globalAlpha = isSelected ? 1 : clamp(this.scale / 6, 0.2, 1);
      if (isSelected || arrows.length <= Timeline.MAX_ARROWS) this.drawArrow(from, to, isSelected ? "accent" : "muted");
    }
    [this.pen.lineWidth, this.pen.globalAlpha] = [2, 1];
    for (const { calls, severity, unrelated } of view.process.findings) {
      if (unrelated || !calls.includes(view.selected)) continue;
      const ordered = calls.toSorted((a, b) => a.line - b.line).slice(0, Timeline.MAX_ARROWS);
      ordered.slice(1).forEach((call, index) => this.drawArrow(ordered[index], call, severity, [5, 3]));
    }
  }

  paintFindings(calls) {
    const { pen } = this;
    const lastXByLane = new Map();
    for (const call of calls.filter((call) => call.severity)) {
      const [[x, y], lane] = [this.anchor(call), call.stream ?? call.thread];
      if (x - (lastXByLane.get(lane) ?? -Infinity) < 3) continue;
      lastXByLane.set(lane, x);
      const half = Math.max(this.laneHeight / 2 - 4, 1);
      pen.strokeStyle = pen.fillStyle = this.colours[call.severity];
      if (this.scale >= 8) pen.strokeRect(x - this.scale / 2 - 0.5, y - half, this.scale - 0.5, 2 * half);
      else this.drawTriangle(x, y - half + 4, 5, -8);
    }
  }

  /** Returns the maximum allocated bytes within each pixel column, so that every peak is visible. */
  samplePeakBytes(memoryClass) {
    const { memory } = view.process;
    const lineAt = (x) => view.shown[Math.floor(this.toPosition(Timeline.GUTTER_WIDTH + x))]?.line ?? Infinity;
    const bytes = [];
    for (let x = 0; x < this.plotWidth && lineAt(x) < Infinity; x++) {
      const [first, end] = [lineAt(x), lineAt(x + 1)].map((line) => lowerBound(memory, line + 1));
      const within = memory.slice(first, lineAt(x + 1) === memory[end - 1]?.line ? end - 1 : end);
      bytes.push(within.reduce((max, sample) => Math.max(max, sample[memoryClass]), memory[first - 1]?.[memoryClass] ?? 0));
    }
    return bytes;
  }

  paintMemory(top, width) {
    const { GUTTER_WIDTH, MARGIN, PLOT_HEIGHT } = Timeline;
    const [{ pen }, baseline] = [this, top + PLOT_HEIGHT - 4];
    const plots = [["device", "memory", this.samplePeakBytes("device")], ["host", "copy", this.samplePeakBytes("host")]];
    const scale = (PLOT_HEIGHT - 14) / Math.max(1, ...plots.flatMap(([, , bytes]) => bytes));
    this.drawRect("border", 0, Math.round(top), width, 1);
    this.drawText("text", "memory: peak in view", MARGIN, top + 14);
    for (const [row, [memoryClass, colour, bytes]] of plots.entries()) {
      const peak = Math.max(0, ...bytes);
      if (peak === 0 && memoryClass === "host") continue;
      this.drawText(colour, `${memoryClass === "host" ? "host-visible" : memoryClass} ${formatBytes(peak)}`, MARGIN, top + 31 + row * 16, GUTTER_WIDTH - MARGIN);
      const outline = new Path2D();
      bytes.forEach((size, x) => outline.lineTo(GUTTER_WIDTH + x, baseline - size * scale));
      [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [this.colours[colour], this.colours[colour], 1.5];
      pen.stroke(outline);
      outline.lineTo(GUTTER_WIDTH + bytes.length, baseline);
      outline.lineTo(GUTTER_WIDTH, baseline);
      pen.globalAlpha = 0.18;
      pen.fill(outline);
      pen.globalAlpha = 1;
    }
  }
}
