// The answer to a search.

const runLink = ({ first, last }) => requestLink(first, span(requests[first].number, requests[last].number));
const withCommas = (nodes) => nodes.flatMap((node) => [", ", node]).slice(1);

function runEntry({ first, last, key: held }) {
  const { finding } = state, name = runLink({ first, last });
  if (held) return [make("p", { className: "form held" }, name, `: held ${held}.`)];
  const entry = make("p", { className: "form absent" }, name, ": not held. ", ...sentence(finding.whyNot(first)));
  const close = range(first + 1, last).filter((request) => finding.nearMiss(request));
  const miss = (request) => [
    quiet(requestLink(request, `${requests[request].number}`), ": a near miss. ", ...sentence(finding.nearMiss(request))),
  ];
  const title = make("summary", {}, `Near misses (${close.length})`);
  return [entry, close.length > 0 && make("details", {}, title, pagedList(close, miss, "plain"))];
}

function verdict(runs) {
  if (!requests.length) return [line("No prompt has been built from this thread yet.")];
  const { finding } = state, lost = runs.find((run) => !run.key);
  const unknown = runsOf(finding.unknown(), () => true).map(runLink);
  const verb = unknown.length ? "are known to have held" : "held";
  return [
    make("h2", {}, `${number(finding.held.filter(Boolean).length)} of ${number(requests.length)} requests ${verb} it.`),
    unknown.length > 0 && gone("These may have, in text that can no longer be shown: ", ...withCommas(unknown), "."),
    lost && line("The first that did not is ", requestLink(lost.first), ". ", ...sentence(finding.whyNot(lost.first))),
  ];
}

/** What the search could not see. */
function limits() {
  const erased = [...sources.keys()].filter((i) => sources[i].erased);
  const approximate = requests.filter((request) => request.approximate).length;
  return [
    erased.length > 0 && gone("Erased, and so not searched: ", ...withCommas(erased.map(sourceLink)), "."),
    approximate > 0 && gone(`${number(approximate)} of the requests are approximate: an earlier release built them.`),
  ];
}

function sourceEntry(index) {
  const { about, blocks } = sources[index];
  const block = blocks.find(({ text }) => state.finding.found[text]) ?? blocks[0];
  return [quiet(sourceLink(index), ` · ${about}`), block && snippet(texts[block.text])];
}

function showAnswer() {
  const { finding } = state;
  byId("answer").hidden = !finding;
  if (!finding) return;
  const runs = finding.runs();
  const found = [...new Set([...finding.named, ...finding.sources])];
  fill("verdict", [...verdict(runs), ...limits()]);
  fill("runs", runs.length ? [make("h3", {}, "Request by request"), pagedList(runs, runEntry, "plain")] : []);
  fill("results", found.length
    ? [make("h3", {}, `Where it was said (${number(found.length)})`), pagedList(found, sourceEntry)]
    : [quiet("It is not in this thread, nor in anything that a request recalled or nearly did. This page lacks the other books and the user's other chats: the command's --find option searches those too.")]);
}

function showChosenAnswer() {
  const { finding, request } = state;
  if (!finding || !requests.length) return;
  const held = finding.held[request], name = `The chosen request, ${requests[request].number},`;
  const told = held ? [`${name} held it ${held}.`] : [`${name} did not hold it. `, ...sentence(finding.whyNot(request))];
  const anywhere = finding.sources.length > 0 || finding.held.some(Boolean);
  fill("chosen", [anywhere && make("p", { className: `form ${held ? "held" : "absent"}` }, ...told)]);
}
