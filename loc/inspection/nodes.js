// The pieces that the views are made of. Stored text only ever becomes a text node.

const PAGE_SIZE = 30; // entries that a list adds at a time
const MOST_MARKS = 200; // in one text; a single letter would otherwise make thousands
const BEFORE_MATCH = 80, SNIPPET = 240; // characters

/** What is on show. `request` and `source` are indexes. */
const state = { request: requests.length - 1, view: "request", source: null, finding: null };

const byId = (id) => document.getElementById(id);
const number = (value) => Math.round(value).toLocaleString("en");
const span = (first, last) => (first === last ? `${first}` : `${first}–${last}`);

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) if (child) node.append(child);
  return node;
}

function fill(id, children) {
  byId(id).replaceChildren();
  for (const child of children) if (child) byId(id).append(child);
}

const line = (...children) => make("p", {}, ...children);
const quiet = (...children) => make("p", { className: "quiet" }, ...children);
const gone = (...children) => make("p", { className: "gone" }, ...children);
const link = (place, ...children) => make("a", { href: `#${new URLSearchParams(place)}` }, ...children);

/** An event's address is its sequence. Books, notes and other chats' events have their ids. */
const placeOf = (source) => (source < report.events ? { event: source + 1 } : { source: sources[source].id });
const sourceLink = (source) => link(placeOf(source), sources[source].name);
const requestLink = (request, text = `request ${requests[request].number}`) => link({ request: requests[request].number }, text);
const sentence = (pieces) => pieces.map((piece) => (typeof piece === "number" ? sourceLink(piece) : piece));

/** A few words by which to know an event. */
function gist(index) {
  const { answers, blocks } = sources[index];
  if (answers) return `the result of ${answers}`;
  const said = blocks.map(({ text }) => texts[text].slice(0, GIST_CHARS)).join(" ").trim();
  return said.length > GIST_CHARS ? `${said.slice(0, GIST_CHARS)}…` : said;
}

function highlighted(text) {
  const nodes = [];
  let end = 0;
  for (const match of state.finding ? text.matchAll(state.finding.pattern) : []) {
    if (nodes.length >= 2 * MOST_MARKS) break;
    nodes.push(text.slice(end, match.index), make("mark", {}, match[0]));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

/** The text around the phrase, or else its beginning. */
function snippet(text) {
  const [match] = state.finding ? text.matchAll(state.finding.pattern) : [];
  const start = Math.max(0, (match?.index ?? 0) - BEFORE_MATCH), end = start + SNIPPET + (match?.[0].length ?? 0);
  return line(start ? "…" : "", ...highlighted(text.slice(start, end)), end < text.length ? "…" : "");
}

/** A list that shows its entries a page at a time. `show` gives the nodes of one. */
function pagedList(entries, show, className = "cards") {
  const list = make("ul", { className }), more = make("button", { type: "button" });
  const addPage = () => {
    const page = entries.slice(list.children.length, list.children.length + PAGE_SIZE);
    const items = page.map((entry) => make("li", { tabIndex: -1 }, ...show(entry)));
    list.append(...items);
    more.hidden = list.children.length === entries.length;
    more.textContent = `Show more (${number(entries.length - list.children.length)} left)`;
    return items[0];
  };
  more.onclick = () => addPage().focus();
  addPage();
  return make("div", {}, list, more);
}

const FOLDED = {
  recalled: "Recalled text", memory: "The user's earlier messages", notes: "Notes about the user",
  quoted: "Quoted from paged-out steps",
};

function blockNode({ kind, label, text }) {
  if (kind === "gone") return gone(label);
  const body = make("pre", { className: kind }, label && make("span", { className: "label" }, label), ...highlighted(texts[text]));
  if (!(kind in FOLDED)) return body;
  const place = kind === "quoted" ? "after" : "ahead of";
  const title = make("summary", {}, `${FOLDED[kind]}, sent ${place} the message's own text`);
  return make("details", { open: Boolean(state.finding?.found[text]) }, title, body);
}

/** A message's own words come first. */
function blockNodes(blocks) {
  const added = ({ kind }) => kind in FOLDED || kind === "gone";
  return [...blocks.filter((block) => !added(block)), ...blocks.filter(added)].map(blockNode);
}

/** What became of a source in the chosen request. `passages` are those that the request holds. */
function formLine(index, passages) {
  if (!requests.length) return null;
  const form = formIn(sources[index], state.request), { number } = requests[state.request];
  if (!form) return quiet(`It came after request ${number}.`);
  const brought = passages.some(({ source }) => source === index), isEvent = index < report.events;
  const isMessage = form.state === "whole" || form.state === "shortened";
  const told = brought && !isEvent ? "was sent" : `${form.told}${brought ? "; passages of it were brought back" : ""}`;
  const asSent = (isMessage || brought) && link({ request: number, sent: index + 1 }, "See it as sent");
  const tone = brought && !isMessage ? "recalled" : isMessage || form.state === "protected" ? form.state : "absent";
  return make("p", { className: `form ${tone}` }, `In request ${number} it ${told}. `, asSent);
}

const passagesOf = (request) => (requests.length ? messagesOf(request).flatMap(({ passages }) => passages) : []);
