// A virtualized list of calls: only the rows near the viewport are in the DOM.

class CallList {
  static ROW_HEIGHT = 20;

  constructor(onSelect) {
    [this.container, this.rows, this.onSelect] = [getElement("list"), getElement("rows"), onSelect];
    this.container.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.container);
  }

  draw() {
    this.rows.style.height = `${view.listed.length * CallList.ROW_HEIGHT}px`;
    const first = Math.max(Math.floor(this.container.scrollTop / CallList.ROW_HEIGHT) - 5, 0);
    const calls = view.listed.slice(first, first + Math.ceil(this.container.clientHeight / CallList.ROW_HEIGHT) + 10);
    this.rows.replaceChildren(...calls.map((call, index) => this.createRow(call, first + index)));
  }

  createRow(call, index) {
    const width = String(view.process.calls.at(-1).number).length + 1;
    const prefix = `${call.label.padStart(width)} ${call.thread.name.replace("thread ", "t").padEnd(4)}`;
    const row = createElement(
      "div", `row ${call.severity ?? ""} ${call.nested ? "nested" : ""}`,
      createElement("span", "location", prefix), createSwatch(call.category), call.nested ? "  " : "", highlightCall(call.text.slice(0, 600)),
    );
    row.style.top = `${index * CallList.ROW_HEIGHT}px`;
    return Object.assign(row, { role: "option", ariaSelected: call === view.selected, onclick: () => this.onSelect(call) });
  }

  reveal(call) {
    const [top, { scrollTop, clientHeight }] = [lowerBound(view.listed, call.line) * CallList.ROW_HEIGHT, this.container];
    const nearest = clamp(scrollTop, top + CallList.ROW_HEIGHT - clientHeight, top);
    this.draw();
    this.container.scrollTop = Math.abs(nearest - scrollTop) <= CallList.ROW_HEIGHT ? nearest : top - clientHeight / 2;
  }
}
