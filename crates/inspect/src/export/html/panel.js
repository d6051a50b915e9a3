// The side panel: the full text of the selected call or else the overview, and the findings.

class DetailsPanel {
  static MAX_LINKS = 12;
  static MAX_FINDINGS = 200;

  constructor(onSelect, onSearch) {
    Object.assign(this, { onSelect, onSearch });
  }

  createLinks(title, calls) {
    const createLink = (call) => Object.assign(createElement("button", "link", `call ${call.number}`), { onclick: () => this.onSelect(call) });
    const more = calls.length > DetailsPanel.MAX_LINKS ? `and ${calls.length - DetailsPanel.MAX_LINKS} more` : "";
    return calls.length ? createElement("p", "", title, ...calls.slice(0, DetailsPanel.MAX_LINKS).map(createLink), more) : "";
  }

  createCard({ severity, kind, message, calls }) {
    return createElement("div", `finding ${severity}`, createElement("strong", "", kind), createElement("p", "", message), this.createLinks("", calls));
  }

  draw() {
    const [call, { arrows, findings }] = [view.selected, view.process];
    const selectedFindings = new Set(findings.filter((finding) => finding.calls.includes(call)));
    const otherFindings = findings.filter((finding) => !selectedFindings.has(finding));
    const createCards = (findings) => findings.slice(0, DetailsPanel.MAX_FINDINGS).map((finding) => this.createCard(finding));
    getElement("findings").hidden = selectedFindings.size > 0 && otherFindings.length === 0;
    getElement("findings").replaceChildren(
      createElement("h2", "", otherFindings.length ? formatCount(otherFindings.length, selectedFindings.size ? "other finding" : "finding") : "No findings"),
      ...createCards(otherFindings),
      otherFindings.length > DetailsPanel.MAX_FINDINGS ? `These are the first ${DetailsPanel.MAX_FINDINGS}. All are marked on the timeline.` : "",
    );
    if (!call) {
      const keys = "Keys: / searches, ↑ ↓ and Enter step, ← → move, + − zoom, 0 shows all, Esc returns here.";
      return getElement("details").replaceChildren(...createOverview(view.process, this), createElement("p", "location", keys));
    }
    const location = view.process.getSourceLocation(call);
    getElement("details").replaceChildren(
      createElement("h2", "", [`${call.label ? "Call" : "At call"} ${call.number}`, call.thread.name, call.stream?.name, call.nested && "inside a library"].filter(Boolean).join(" · ")),
      createElement("p", "call", highlightCall(call.text, this.onSearch)),
      call.symbol && !call.text.includes(call.symbol) ? createElement("p", "call location", call.symbol) : "",
      location ? createElement("p", "call location", `at ${location}`) : "",
      this.createLinks("Waits for ", arrows.filter(({ to }) => to === call).map(({ from }) => from)),
      this.createLinks("Is waited for at ", arrows.filter(({ from }) => from === call).map(({ to }) => to)),
      call.isRedundantWait ? createElement("p", "", "There was nothing left to wait for.") : "",
      ...createCards([...selectedFindings]),
    );
  }
}
