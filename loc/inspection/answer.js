// The answer to a search.

function runEntry({ first, last, key: held }) {
  const { finding } = state;
  const name = requestLink(first, span(requests[first].number, requests[last].number));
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
  return [
    make("h2", {}, `${number(finding.held.filter(Boolean).length)} of ${number(requests.length)} requests held it.`),
    lost && line("The first that did not is ", requestLink(lost.first), ". ", ...sentence(finding.whyNot(lost.first))),
  ];
}

/** What the search could not see. */
function limits() {
  const erased = [...sources.keys()].filter((i) => sources[i].erased);
  const count = (flag) => requests.filter((request) => request[flag]).length;
  const [incomplete, approximate] = [count("incomplete"), count("approximate")];
  return [
    erased.length > 0 && gone("Erased, and so not searched: ", ...erased.flatMap((i) => [", ", sourceLink(i)]).slice(1), "."),
    incomplete > 0 && gone(`${number(incomplete)} of the requests held text that can no longer be shown or searched.`),
    approximate > 0 && gone(`${number(approximate)} of the requests are approximate: release 1.0.0 built them.`),
  ];
}

function sourceEntry(index) {
  const { about, blocks } = sources[index];
  const block = blocks.find(({ text }) => state.finding.found[text]) ?? blocks[0];
  return [quiet(sourceLink(index), ` · ${about}`), block && snippet(texts[block.text])];
}

function showAnswer(phrase) {
  const { finding } = state;
  byId("answer").hidden = !finding;
  if (!finding) return;
  const runs = finding.runs();
  const named = [...sources.keys()].filter((i) => sources[i].id === phrase);
  const found = [...new Set([...named, ...finding.sources])];
  fill("verdict", [...verdict(runs), ...limits()]);
  fill("runs", runs.length ? [make("h3", {}, "Request by request"), pagedList(runs, runEntry, "plain")] : []);
  fill("results", found.length
    ? [make("h3", {}, `Where it was said (${number(found.length)})`), pagedList(found, sourceEntry)]
    : [quiet("It is in no stored event, nor in a book or note that a request names.")]);
}

function showChosenAnswer() {
  const { finding, request } = state;
  if (!finding || !requests.length) return;
  const held = finding.held[request], name = `The chosen request, ${requests[request].number},`;
  const told = held ? [`${name} held it ${held}.`] : [`${name} did not hold it. `, ...sentence(finding.whyNot(request))];
  const anywhere = finding.sources.length > 0 || finding.held.some(Boolean);
  fill("chosen", [anywhere && make("p", { className: `form ${held ? "held" : "absent"}` }, ...told)]);
}
