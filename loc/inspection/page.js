// The totals and charts, and the controls. The address says what is on show, so that every request
// and event has a link, and the browser's Back button works.

// In the order of the fields of `Split`.
const COSTS = { cached: "Read from the cache", fresh: "New input", again: "Paid again", output: "Output" };
const TYPING_MS = 120; // a search waits this long for the next key
const total = (pick) => sum(requests.map(pick));
const cuts = [...requests.keys()].filter((i) => requests[i].cut);
// A window of a million tokens would flatten the requests to a line.
const isBudgetNear = requests.some((request) => 4 * tokensSent(request) > request.budget);
const clamp = (value, least, most) => Math.max(least, Math.min(most, Math.round(value) || 0));
let chartMarkers = [], typing;

function showTotals() {
  const tiles = { Events: number(report.events), Requests: number(requests.length) };
  if (requests.length) {
    const percent = (ours, whole) => `${Math.round((100 * total(ours)) / total(whole))}%`;
    tiles.Cuts = number(cuts.length);
    tiles["Tokens, of the whole history's"] = percent(tokensSent, (r) => r.history);
    if (isPriced) Object.assign(tiles, { "This thread's cost": money.total, "The project's cost": money.project_total });
    else tiles["Cost, of the whole history's"] = percent((r) => r.cost, (r) => r.whole_cost);
    byId("sums").textContent = [
      `The requests held ${short(total(tokensSent))} tokens, where the whole history each time is ${short(total((r) => r.history))}.`,
      `They cost as much as ${short(total((r) => r.cost))} plain tokens, against ${short(total((r) => r.whole_cost))}.`,
    ].join(" ");
  }
  document.title = `${report.session}: what the model saw`;
  byId("name").textContent = `Thread ${report.session} in the collection ${report.collection}`;
  fill("totals", Object.entries(tiles).map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))));
}

function drawCharts() {
  const series = (pick) => requests.map(pick), shared = { numbers: series((r) => r.number), onPick: choose };
  chartMarkers = [
    drawChart(byId("history"), {
      ...shared,
      areas: [["sent", series(tokensSent)]],
      lines: [["history", series((r) => r.history)]],
    }),
    drawChart(byId("parts"), {
      ...shared,
      cuts,
      areas: Object.keys(PARTS).map((part) => [part, series((r) => r.tokens[part])]),
      lines: isBudgetNear ? [["budget", series((r) => r.budget)]] : [],
    }),
  ];
  if (isPriced) {
    const areas = Object.keys(COSTS).map((name, i) => [name, series((r) => r.billed.dollars?.[i] ?? 0)]);
    chartMarkers.push(drawChart(byId("cost"), { ...shared, cuts, areas, lines: [], unit: "$" }));
  }
  markCharts();
}

function markCharts() {
  const held = state.finding?.runs().filter((run) => run.key) ?? [];
  for (const mark of chartMarkers) mark(state.request, held);
}

function showPicker() {
  const request = requests[state.request], key = (className, text) => make("li", { className }, text);
  const held = () => state.finding && key("held", "Held the phrase");
  byId("slider").value = byId("number").value = request.number;
  byId("previous-cut").disabled = !cuts.some((i) => i < state.request);
  byId("next-cut").disabled = !cuts.some((i) => i > state.request);
  fill("history-legend", [
    key("sent", `Sent ${number(tokensSent(request))}`),
    key("history", `Whole history ${number(request.history)}`),
    held(),
  ]);
  fill("parts-legend", [
    ...Object.entries(PARTS).map(([part, name]) => key(part, `${name} ${number(request.tokens[part])}`)),
    key(isBudgetNear ? "budget" : "unmarked", `Budget ${number(request.budget)}`),
    key("cut", "Cut"),
    held(),
  ]);
  const paid = request.billed.dollars;
  fill("cost-legend", [
    ...Object.entries(COSTS).map(([name, text], i) => key(name, paid ? `${text} ${dollars(paid[i])}` : text)),
    key("cut", "Cut"),
    held(),
  ]);
  markCharts();
}

function show() {
  for (const view of ["request", "thread", "bill"]) {
    byId(view).hidden = state.view !== view;
    byId(`to-${view}`).ariaCurrent = state.view === view ? "page" : null;
  }
  if (requests.length) {
    showPicker();
    byId("to-request").href = requestLink(state.request).href;
  }
  byId("to-thread").href = link(placeOf(state.source !== null && state.source < report.events ? state.source : 0)).href;
  if (state.view === "request") showRequest();
  else if (state.view === "thread") showThread();
  showChosenAnswer();
}

/** Put the whole state in the address, so that it can be copied or loaded again. */
function keepAddress() {
  const place = {
    ...(requests.length && { request: requests[state.request].number }),
    ...(state.view === "bill" && { view: "bill" }),
    ...(state.view === "thread" && placeOf(state.source ?? 0)),
  };
  history.replaceState(history.state, "", link(place).href);
}

function choose(index) {
  state.request = clamp(index, 0, requests.length - 1);
  show();
  keepAddress();
}

/** Bring a node into view, with the first match inside it if there is one. */
function reveal(node, within = node) {
  node.focus({ preventScroll: true });
  node.scrollIntoView();
  within.querySelector("mark")?.scrollIntoView({ block: "center" });
}

function followAddress() {
  const place = new URLSearchParams(location.hash.slice(1));
  keepPhrase();
  if (requests.length && place.has("request")) {
    state.request = clamp(place.get("request") - requests[0].number, 0, requests.length - 1);
  }
  const outside = sources.findIndex(({ id }, i) => i >= report.events && id === place.get("source"));
  const source = place.has("event") ? clamp(place.get("event"), 1, report.events) - 1 : outside;
  if (source >= 0) state.source = source;
  state.view = source >= 0 || !requests.length ? "thread" : place.get("view") === "bill" ? "bill" : "request";
  turnToSource();
  show();
  if (source >= 0) {
    keepAddress();
    reveal(byId(`source-${source}`));
  } else if (state.view === "bill") {
    reveal(byId("bill-title"));
  } else if (state.view === "request" && place.has("request")) {
    const sent = Number(place.get("sent"));
    const message = byId("messages").querySelector(`[data-sent="${sent}"]`) ?? byId("messages").querySelector(`[data-brought~="${sent}"]`);
    if (message && message.dataset.sent !== `${sent}`) for (const fold of message.querySelectorAll("details")) fold.open = true;
    reveal(message ?? byId("title"), message ?? byId("messages"));
  }
}

/** The phrase is kept for a reload, but not in the address, which may be passed on. */
function keepPhrase() {
  history.replaceState({ phrase: byId("search").value.trim() }, "");
}

function find(phrase) {
  state.finding = phrase ? new Finding(phrase) : null;
  showAnswer();
}

function search() {
  clearTimeout(typing);
  typing = null;
  const phrase = byId("search").value.trim();
  keepPhrase();
  find(phrase);
  show();
  // In a narrow window the answer is above the rest, and may be out of sight.
  if (phrase && getComputedStyle(byId("answer")).position !== "sticky") byId("answer").scrollIntoView();
}

function turnPage(change, focused) {
  Object.assign(shown, change);
  showThread();
  reveal(byId(`source-${focused}`));
}

byId("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_MS);
};
byId("search").onkeydown = ({ key }) => {
  if (key === "Enter" || (key === "Tab" && typing)) search();
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
  byId("search").select();
};
// A link to the present address changes nothing, and so would otherwise lead nowhere.
document.onclick = ({ target }) => {
  if (target.closest("a")?.href === location.href) setTimeout(followAddress);
};
window.onhashchange = followAddress;
byId("earlier").onclick = () => turnPage({ first: shown.first - PAGE_SIZE }, shown.first - 1);
byId("later").onclick = () => turnPage({ end: Math.min(report.events, shown.end + PAGE_SIZE) }, shown.end);

showTotals();
if (requests.length) {
  for (const input of [byId("slider"), byId("number")]) {
    Object.assign(input, { min: requests[0].number, max: requests.at(-1).number });
    input[input.type === "range" ? "oninput" : "onchange"] = () => choose(input.value - input.min);
  }
  byId("previous-cut").onclick = () => choose(cuts.findLast((i) => i < state.request));
  byId("next-cut").onclick = () => choose(cuts.find((i) => i > state.request));
  byId("order").onchange = () => showCosts();
  byId("cost-part").hidden = !isPriced;
  byId("explained").hidden = isPriced;
  showBill();
  new ResizeObserver(drawCharts).observe(byId("parts"));
} else {
  for (const id of ["overview", "explained", "to-request", "to-bill", "picked"]) byId(id).hidden = true;
  byId("no-requests").hidden = false;
}
find((byId("search").value = history.state?.phrase ?? ""));
followAddress();
