// Stored text only ever becomes a text node.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const { requests, events, reasons } = report;
const PARTS = {
  system: "System text and tools", protected: "Protected", index_card: "Index card",
  recent: "Recent", recalled: "Recalled", margin: "Safety margin",
};
const MOST_RESULTS = 30, MOST_RUNS = 24;
const number = (value) => Math.round(value).toLocaleString("en");
const textOf = (index) => report.texts[index].map((line) => report.lines[line]).join("\n");
const total = (pick) => requests.reduce((sum, request) => sum + pick(request), 0);
const sent = (request) => Object.values(request.tokens).reduce((a, b) => a + b);
const spent = (request, part) => request.tokens[part] + (part === "system" ? request.tokens.tools : 0);
const span = (first, last) => (first === last ? `${first}` : `${first}–${last}`);
const cuts = requests.flatMap((request, i) => (request.cut ? [i] : []));
let current = requests.length - 1, markers = [], searchable;

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}
const quiet = (...children) => make("p", { className: "quiet" }, ...children);
const clipped = (text, start = 0) => `${start ? "…" : ""}${text.slice(start, start + 240)}${text.length > start + 240 ? "…" : ""}`;
const eventLabel = (event) => `${event.role} · ${event.date} · id ${event.id}`;

function showTotals() {
  const saved = (ours, whole) => (ours <= whole ? `${Math.round(100 - (100 * ours) / whole)}% saved` : `${Math.round((100 * ours) / whole - 100)}% more`);
  const tiles = { Events: number(events.length), Requests: number(requests.length), Cuts: number(cuts.length) };
  if (requests.length) {
    const whole = total((request) => request.history);
    tiles[`Tokens: ${short(total(sent))} of ${short(whole)}`] = saved(total(sent), whole);
    tiles["Estimated cost, cached"] = saved(total((r) => r.cost), total((r) => r.wholeCost));
  }
  byId("thread").textContent = `Thread ${report.session} in the collection ${report.collection}`;
  byId("totals").append(...Object.entries(tiles).map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))));
}

function drawCharts() {
  const series = (pick) => requests.map(pick), shared = { numbers: series((r) => r.number), onPick: choose };
  markers = [
    drawChart(byId("history"), {
      ...shared,
      areas: [["recent", series(sent)], ["margin", series((r) => Math.max(0, r.history - sent(r)))]],
      lines: [["system", series((r) => r.history)]],
    }),
    drawChart(byId("parts"), {
      ...shared,
      cuts,
      areas: Object.keys(PARTS).map((part) => [part, series((r) => spent(r, part))]),
      lines: [["budget", series((r) => r.budget)]],
    }),
  ];
  for (const mark of markers) mark(current);
}

function message([role, text]) {
  const parts = textOf(text).split(/(<recalled>[^]*?<\/recalled>|<paged_out>[^]*?<\/paged_out>)/);
  const framed = parts.map((part, i) => (i % 2 ? make("span", { className: part[1] === "r" ? "recalled" : "index_card" }, part) : part));
  return make("article", {}, quiet(role), make("pre", {}, ...framed));
}

function passage([source, text, score, reason]) {
  const label = typeof source === "number" ? eventLabel(events[source - 1]) : `book ${source}`;
  return [quiet(label), make("p", {}, clipped(textOf(text))), quiet(`Score ${(score / 100).toFixed(2)}: ${reasons[reason]}`)];
}

function section(title, items, none) {
  const list = make("ul", { className: "cards" }, ...items.map((item) => make("li", {}, ...item)));
  return make("details", { open: items.length <= 12 }, make("summary", {}, `${title} (${items.length})`), items.length ? list : quiet(none));
}

function choose(index) {
  current = Math.max(0, Math.min(requests.length - 1, Math.round(index) || 0));
  const request = requests[current];
  for (const mark of markers) mark(current);
  byId("slider").value = byId("number").value = request.number;
  byId("previous-cut").disabled = !cuts.some((i) => i < current);
  byId("next-cut").disabled = !cuts.some((i) => i > current);
  byId("legend").replaceChildren(
    ...Object.entries(PARTS).map(([part, name]) => make("li", { className: part }, `${name} ${number(spent(request, part))}`)),
    make("li", { className: "budget" }, `Budget ${number(request.budget)}`),
    make("li", { className: "cut" }, "Cut"),
  );
  byId("title").textContent = `Request ${request.number}, as sent`;
  byId("facts").textContent = [
    new Date(request.at * 1000).toLocaleString(),
    `${number(sent(request))} tokens of a history of ${number(request.history)}`,
    request.cut ? `cut: ${request.cut}` : "no cut",
  ].join(" · ");
  byId("messages").replaceChildren(...request.messages.map(message));
  const carried = request.tokens.recalled ? "Nothing new. What an earlier request recalled is still in this one." : "Nothing was relevant enough, or nothing is paged out.";
  byId("reasons").replaceChildren(
    section("Paged out", request.pagedOut.map(([first, last, reason]) => [make("p", {}, `Events ${span(first, last)}`), quiet(reasons[reason])]), "Every event was sent."),
    section("Recalled", request.recalled.map(passage), carried),
    section("Near misses", request.missed.map(passage), "Nothing else came close."),
    section("Shortened", request.shortened.map(([id, reason]) => [make("p", {}, `id ${id}`), quiet(reasons[reason])]), "Every message was sent whole."),
  );
}

/** Which requests held an event, and how, as buttons that open them. */
function holders(sequence) {
  const runs = {};
  requests.forEach((request, i) => {
    for (const [how, ranges] of Object.entries(request.held)) {
      if (!ranges.some(([first, last]) => first <= sequence && sequence <= last)) continue;
      const last = (runs[how] ??= []).at(-1);
      if (last?.[1] === i - 1) last[1] = i;
      else runs[how].push([i, i]);
    }
  });
  const button = ([first, last]) => make("button", {
    type: "button",
    className: "link",
    onclick: () => { choose(first); byId("title").focus(); },
  }, span(requests[first].number, requests[last].number));
  const lines = Object.entries(runs).map(([how, found]) => {
    const line = quiet(`Held ${how} in `, ...found.slice(0, MOST_RUNS).map(button));
    const more = make("button", { type: "button", className: "link", onclick: () => more.replaceWith(...found.slice(MOST_RUNS).map(button)) }, `and ${found.length - MOST_RUNS} more`);
    if (found.length > MOST_RUNS) line.append(more);
    return line;
  });
  return lines.length ? lines : [quiet("No request held it.")];
}

function search() {
  searchable ??= events.map((event) => textOf(event.text).toLowerCase());
  const query = byId("search").value.trim(), words = query.toLowerCase().split(/\s+/);
  const found = query ? [...events.keys()].filter((i) => events[i].id === query || words.every((word) => searchable[i].includes(word))) : [];
  byId("count").textContent = query && `${number(found.length)} found${found.length > MOST_RESULTS ? `; the first ${MOST_RESULTS} are shown` : ""}`;
  byId("results").replaceChildren(...found.slice(0, MOST_RESULTS).map((i) => make(
    "li", {},
    quiet(`Event ${i + 1} · ${eventLabel(events[i])}`),
    make("p", {}, clipped(textOf(events[i].text), Math.max(0, searchable[i].indexOf(words[0]) - 80))),
    ...holders(i + 1),
  )));
}

showTotals();
byId("search").oninput = search;
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
};
if (requests.length) {
  for (const input of [byId("slider"), byId("number")]) {
    Object.assign(input, { min: requests[0].number, max: requests.at(-1).number });
    input[input.type === "range" ? "oninput" : "onchange"] = () => choose(input.value - input.min);
  }
  byId("previous-cut").onclick = () => choose(cuts.findLast((i) => i < current));
  byId("next-cut").onclick = () => choose(cuts.find((i) => i > current));
  choose(current);
  drawCharts();
  window.onresize = drawCharts;
} else {
  byId("overview").hidden = true;
  byId("title").textContent = "No prompt has been built from this thread yet";
}
