"use strict";
// The report, whose shape values.py describes. Its tuples come as arrays, and get their names here.

const { report, HELD, STATES, PARTS, BUT, GAP, ONLY_NAMING, SENT_AS, GIST_CHARS } = JSON.parse(document.getElementById("data").textContent);
const { requests, sources, texts } = report;

const asBlock = ([kind, label, text]) => ({ kind, label, text });
const asPassage = ([source, text, reason, since, kind]) => ({ source, text, reason, since, kind });
const forms = report.forms.map(([state, told]) => ({ state, told }));
const messages = report.messages.map(([role, source, blocks, passages]) => ({
  role,
  source,
  blocks: blocks.map(asBlock),
  passages: passages.map(asPassage),
}));
for (const source of sources) source.blocks = source.blocks.map(asBlock);
for (const request of requests) request.missed = (request.missed ?? []).map(asPassage);

const range = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const tokensSent = (request) => sum(Object.values(request.tokens));

function messagesOf(request) {
  const { head, transcript, length } = requests[request];
  const all = report.transcripts[transcript].flatMap(([first, last]) => messages.slice(first, last + 1));
  return [...head.map((i) => messages[i]), ...all.slice(0, length)];
}

/** Undefined if the source came after the request. */
function formIn(source, request) {
  if (source.since > request) return undefined;
  return forms[source.forms.findLast(([since]) => since <= request)[1]];
}

/** Neighbouring numbers with the same key, as { first, last, key }. */
function runsOf(numbers, keyOf) {
  const runs = [];
  for (const number of numbers) {
    const key = keyOf(number), run = runs.at(-1);
    if (run && run.last === number - 1 && run.key === key) run.last = number;
    else runs.push({ first: number, last: number, key });
  }
  return runs;
}
