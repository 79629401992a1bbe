// The view of the bill: where the money went, what took the tokens, and each request's share.

const { money } = report;
const isPriced = Boolean(money?.rows.length);
const costOf = ({ billed }) => (billed.dollars ? sum(billed.dollars) : null);
const dollars = (amount) => `$${amount.toLocaleString("en", { minimumFractionDigits: 4, maximumFractionDigits: 4 })}`;
const ORDERS = {
  dearest: (a, b) => (isPriced ? costOf(requests[b]) - costOf(requests[a]) : requests[b].cost - requests[a].cost),
  time: (a, b) => a - b,
};

function row(heading, ...cells) {
  const cell = (content) => make("td", {}, ...[content].flat());
  return make("tr", { tabIndex: -1 }, make("th", { scope: "row" }, ...[heading].flat()), ...cells.map(cell));
}

function table(id, titles, rows, footer) {
  const head = make("tr", {}, ...titles.map((title) => make("th", { scope: "col" }, title)));
  fill(id, [make("thead", {}, head), make("tbody", {}, ...rows), make("tfoot", {}, ...footer)]);
}

const share = (part, whole) => `${Math.round((100 * part) / whole)}%`;

function showSpending() {
  byId("spending-part").hidden = !isPriced;
  if (!isPriced) return;
  const whole = sum(money.rows.map(([, amount]) => amount));
  const rows = money.rows.map(([name, amount, shown]) => row(name, shown, share(amount, whole)));
  table("spending", ["For", "Cost", "Share"], rows, [row("Total", money.total, "")]);
}

function showLargest() {
  const whole = sum(report.largest.map(([, , tokens]) => tokens));
  const rows = report.largest.map(([name, times, tokens, source]) => {
    const heading = source === null ? name : [sourceLink(source), make("span", { className: "quiet" }, ` ${gist(source)}`)];
    return row(heading, number(times), number(tokens), share(tokens, whole));
  });
  table("largest", ["Item", "Times sent", "Tokens", "Share"], rows, [row("Total", "", number(whole), "")]);
}

function requestRow(index) {
  const request = requests[index], { cached, new: fresh, output, miss } = request.billed, about = output === undefined ? "~" : "";
  const cost = costOf(request) === null ? "–" : dollars(costOf(request));
  const heading = [requestLink(index, `${request.number}`), miss && make("span", { className: "miss" }, miss)];
  return row(heading, about + number(cached), about + number(fresh), about ? "–" : number(output), ...(isPriced ? [cost] : []));
}

/** The requests that are not listed yet share one row, so that the rows always add up. */
function showCosts(count = PAGE_SIZE) {
  const order = [...requests.keys()].sort(ORDERS[byId("order").value]), rest = order.slice(count);
  const sums = (some, more = 0) => [
    ...["cached", "new", "output"].map((name) => number(sum(some.map((i) => requests[i].billed[name] ?? 0)))),
    ...(isPriced ? [dollars(more + sum(some.map((i) => costOf(requests[i]))))] : []),
  ];
  const beside = isPriced ? money.beside : [];
  const rows = [
    ...order.slice(0, count).map(requestRow),
    rest.length > 0 && row(`${number(rest.length)} more`, ...sums(rest)),
    ...beside.map(([name, amount]) => row(name, "", "", "", dollars(amount))),
  ];
  const titles = ["Request, and what broke the cache", "Cached", "New", "Output", ...(isPriced ? ["Cost"] : [])];
  table("costs", titles, rows, [row("Total", ...sums(order, sum(beside.map(([, amount]) => amount))))]);
  byId("more-costs").hidden = rest.length === 0;
  byId("more-costs").onclick = () => {
    showCosts(count + PAGE_SIZE);
    byId("costs").tBodies[0].rows[count].focus();
  };
}

function showBill() {
  const estimated = requests.filter(({ billed }) => billed.output === undefined).length;
  fill("statements", [
    money && line(make("b", {}, "This thread: "), money.thread),
    money && line(make("b", {}, "The project: "), money.project),
    money ? quiet("These are list prices for the usage that the provider reported.")
      : line("No usage was reported for this thread, so its cost in money is not known. The proxy reports it by itself. In Python, name the model and pass each reply's usage to report_usage."),
    estimated > 0 && quiet(`No usage was reported for ${number(estimated)} of the requests. A ~ marks our estimate of their tokens.`),
  ]);
  showSpending();
  showLargest();
  showCosts();
}

/** What the chosen request cost, in a sentence. */
function billLine({ billed, billed: { cached, new: fresh, output, miss } }) {
  const tokens = `${number(cached)} tokens from the cache and ${number(fresh)} new`;
  const told = output === undefined ? `By our estimate, it had ${tokens}.` : `It was billed for ${tokens}, and ${number(output)} of output.`;
  return line(told, billed.dollars && ` It cost ${dollars(sum(billed.dollars))}.`, miss && ` What broke the cache: ${miss}.`);
}
