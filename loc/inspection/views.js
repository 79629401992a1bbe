// Two of the views: one request as it was sent, and the whole thread.

const OPEN_UP_TO = 8; // a longer list of reasons starts folded
const unfolded = new Map(); // the lists that the reader has opened or closed, by id

function messageNode({ role, source, blocks, passages }) {
  const form = source !== null && formIn(sources[source], state.request);
  const title = quiet(make("b", {}, role), ...(source === null ? [] : [" · ", sourceLink(source)]));
  if (form?.state === "shortened") title.append(` ${form.told}`);
  if (blocks.some(({ kind }) => kind === "card" || kind === "unsure")) title.append(" · the index card");
  else if (blocks.some(({ kind }) => kind === "marker")) title.append(" · added by the pager");
  const node = make("article", { tabIndex: -1 }, title, ...blockNodes(blocks));
  // `sent` in an address counts from 1, as sequences do.
  node.dataset.sent = source === null ? "" : source + 1;
  node.dataset.brought = passages.map((passage) => passage.source !== null && passage.source + 1).join(" ");
  return node;
}

function passageEntry({ source, text }, ...why) {
  if (source === null) return [gone("A book or another chat's message that is no longer stored."), quiet(...why)];
  const { about, erased } = sources[source];
  return [quiet(sourceLink(source), ` · ${about}`), erased ? gone("Erased since.") : snippet(texts[text]), quiet(...why)];
}

function recalledEntry(passage) {
  const carried = passage.since !== null && passage.since < state.request;
  const from = carried ? [" Carried over from ", requestLink(passage.since), "."] : [];
  return passageEntry(passage, texts[passage.reason], ...from);
}

function runOfEvents({ first, last, key: { told } }) {
  const name = link(placeOf(first), first === last ? sources[first].name : `Events ${span(first + 1, last + 1)}`);
  return [line(name), quiet(`${first === last ? "It" : "Each"} ${told}.`)];
}

function reasons(id, title, entries, show, none, count = entries.length) {
  // In a single column the lists come first, and would push the messages out of sight.
  const beside = getComputedStyle(byId("reasons").parentNode).display === "grid";
  const open = unfolded.get(id) ?? (beside && entries.length <= OPEN_UP_TO);
  const heading = make("summary", { onclick: () => unfolded.set(id, !fold.open) }, `${title} (${number(count)})`);
  const fold = make("details", { id, open }, heading, entries.length ? pagedList(entries, show) : quiet(none));
  return fold;
}

/** The events that the request before held more of, the largest first. */
function removedBy(request) {
  const stateIn = (at, i) => formIn(sources[i], at)?.state ?? "whole"; // it is new, and came whole
  const lost = (i) => ["whole paged out", "whole shortened", "shortened paged out"].includes(`${stateIn(request - 1, i)} ${stateIn(request, i)}`);
  return range(0, report.events - 1).filter(lost).sort((a, b) => (sources[b].tokens ?? 0) - (sources[a].tokens ?? 0));
}

function removedEntry(index) {
  const fate = formIn(sources[index], state.request).state;
  return [line(sourceLink(index), `, of ${number(sources[index].tokens ?? 0)} tokens, was ${fate}.`), quiet(gist(index))];
}

function cutNodes() {
  const request = requests[state.request], before = requests[state.request - 1];
  if (!request.cut || !before) return null;
  const fold = reasons("removed", "Removed by this cut", removedBy(state.request), removedEntry, "No message.");
  const changes = Object.entries(PARTS)
    .filter(([part]) => part !== "margin" && before.tokens[part] !== request.tokens[part])
    .map(([part, name]) => `${name} went from ${number(before.tokens[part])} to ${number(request.tokens[part])} tokens.`);
  fold.firstChild.after(quiet(changes.join(" ")));
  return fold;
}

const replyEntry = (index) => [quiet(sourceLink(index)), ...blockNodes(sources[index].blocks)];

function showRequest() {
  const request = requests[state.request], sent = messagesOf(state.request);
  fill("title", [requestLink(state.request, `Request ${request.number}`), request.approximate ? ", approximately" : request.shadow ? ", as measured" : ", as sent"]);
  byId("facts").textContent = [
    new Date(request.at * 1000).toLocaleString(),
    `${number(tokensSent(request))} tokens of a history of ${number(request.history)}`,
    request.cut ? `cut: ${request.cut}` : "no cut",
  ].join(" · ");
  fill("warnings", [
    billLine(request),
    request.shadow && gone("This request was only measured. The whole transcript was sent and billed, and this is what we would have sent."),
    request.approximate && gone("An earlier release built this request. It held these events, but what was added to them was worded otherwise."),
    request.incomplete && gone("Some of this request can no longer be shown. Each place is marked."),
  ]);
  fill("messages", sent.map(messageNode));

  const formOf = (index) => formIn(sources[index], state.request);
  const inState = (...states) => range(0, report.events - 1).filter((i) => states.includes(formOf(i)?.state));
  const missedEntry = (passage) => passageEntry(passage, `It ${texts[passage.reason]}.`);
  const shortenedEntry = (index) => runOfEvents({ first: index, last: index, key: formOf(index) });
  const leftOut = inState("paged out", "rewound", "absent", "erased");
  fill("reasons", [
    reasons("reply", "The reply", request.reply ?? [], replyEntry, "None is stored."),
    cutNodes(),
    reasons("recalled", "Recalled and quoted", sent.flatMap(({ passages }) => passages), recalledEntry, "Nothing."),
    reasons("missed", "Near misses", request.missed, missedEntry, "Nothing else came close."),
    reasons("shortened", "Shortened", inState("shortened"), shortenedEntry, "Every message was sent whole."),
    reasons("left-out", "Left out", runsOf(leftOut, formOf).reverse(), runOfEvents, "Every event was sent.", leftOut.length),
  ]);
}

/** The sources that the thread's view shows: from `first` up to `end`. */
const shown = { first: 0, end: 0 };

function sourceNode(index, passages) {
  const { name, about, blocks } = sources[index];
  const place = { ...(requests.length && { request: requests[state.request].number }), ...placeOf(index) };
  const properties = { id: `source-${index}`, tabIndex: -1, className: index === state.source ? "chosen" : "" };
  return make("article", properties, quiet(link(place, name), ` · ${about}`), formLine(index, passages), ...blockNodes(blocks));
}

/** Show a page of the thread that holds the chosen event. A book or a note is shown alone. */
function turnToSource() {
  const index = state.source ?? 0, outside = index >= report.events;
  shown.first = outside ? index : index - (index % PAGE_SIZE);
  shown.end = outside ? index + 1 : Math.min(report.events, shown.first + PAGE_SIZE);
}

function showThread() {
  const passages = passagesOf(state.request), outside = shown.first >= report.events;
  byId("thread-title").textContent = outside
    ? "From outside this thread"
    : `Events ${span(shown.first + 1, shown.end)} of ${number(report.events)}`;
  byId("earlier").hidden = outside || shown.first === 0;
  byId("later").hidden = shown.end >= report.events;
  fill("events", range(shown.first, shown.end - 1).map((index) => sourceNode(index, passages)));
}
