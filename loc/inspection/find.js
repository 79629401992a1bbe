// Which requests held a phrase, and why the others did not. It follows finding.py line by line.

const KINDS = ["", ...Object.keys(HELD)];
const UNTIL_A_CUT = [HELD.card, HELD.quoted, HELD.recalled, HELD.memory];

class Finding {
  constructor(phrase) {
    const words = phrase.trim().split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
    this.pattern = new RegExp(words.join(GAP), "giu");
    this.found = texts.map((text) => text.search(this.pattern) >= 0);
    this.named = new Set([...sources.keys()].filter((i) => sources[i].id === phrase || sources[i].other_ids?.includes(phrase)));
    this.sources = [...sources.keys()].filter((i) => this.named.has(i) || sources[i].blocks.some((block) => this.found[block.text]));
    const ranks = messages.map((message) => this.rank(message));
    const best = report.transcripts.map((runs) => {
      const upTo = [0];
      for (const [first, last] of runs) {
        for (let i = first; i <= last; i++) upTo.push(Math.max(upTo.at(-1), ranks[i]));
      }
      return upTo;
    });
    const held = requests.map(({ head, transcript, length }) => Math.max(best[transcript][length], ...head.map((i) => ranks[i])));
    for (const [request, kind] of this.sentByName()) held[request] = Math.max(held[request], KINDS.indexOf(kind));
    this.held = held.map((rank) => HELD[KINDS[rank]] ?? "");
  }

  /** A marker or a card that only gives an event's id does not hold that event. */
  rank({ blocks, passages }) {
    let kinds = blocks.filter(({ text }) => this.found[text]).map(({ kind }) => kind);
    if (this.named.size) {
      const brought = passages.filter(({ source }) => this.named.has(source)).map(({ kind }) => kind);
      kinds = [...kinds.filter((kind) => !ONLY_NAMING.includes(kind)), ...brought];
    }
    return kinds.reduce((most, kind) => Math.max(most, KINDS.indexOf(kind)), 0);
  }

  /** Each request that had an event with this id among its messages, and in what way. */
  *sentByName() {
    for (const source of [...this.named].map((i) => sources[i])) {
      for (const [i, [start, form]] of source.forms.entries()) {
        const kind = SENT_AS[forms[form].state], end = source.forms[i + 1]?.[0] ?? requests.length;
        if (kind) for (let request = Math.max(start, source.since); request < end; request++) yield [request, kind];
      }
    }
  }

  /** From the first request that could have held it. The key of a run is how it was held. */
  runs() {
    const firstHeld = this.held.findIndex(Boolean);
    const start = this.sources.reduce(
      (least, i) => Math.min(least, sources[i].since),
      firstHeld < 0 ? requests.length : firstHeld,
    );
    return runsOf(range(start, requests.length - 1), (request) => this.held[request]);
  }

  /** The requests that may have held it in text that can no longer be shown. */
  unknown() {
    return [...requests.keys()].filter((i) => requests[i].incomplete && !this.held[i]);
  }

  nearMiss(request, named) {
    const passage = requests[request].missed.find(({ source, text }) => source !== null && (this.found[text] || this.named.has(source)));
    return passage && [passage.source === named ? "It" : passage.source, ` ${texts[passage.reason]}.`];
  }

  /** A sentence in pieces, in which a number stands for the name of that source. */
  whyNot(request) {
    const before = this.held[request - 1], { cut } = requests[request], told = this.fate(request);
    if (!cut || !UNTIL_A_CUT.includes(before)) return told;
    return [...told, ` The request before held it ${before}, until this one's cut (${cut}).`];
  }

  /** What became of the source that came closest to being sent. */
  fate(request) {
    const said = this.sources.filter((i) => sources[i].since <= request);
    if (!said.length && this.sources.length) return ["It had not been said yet."];
    if (!said.length) return ["It is in no event, only in text that was added to other requests."];
    const closeness = (i) => STATES.indexOf(formIn(sources[i], request).state);
    const index = said.reduce((best, i) => (closeness(i) >= closeness(best) ? i : best));
    const { state, told } = formIn(sources[index], request), missed = this.nearMiss(request, index);
    if (missed) return [index, ` ${told}. `, ...missed];
    if (messagesOf(request).some(({ passages }) => passages.some(({ source }) => source === index))) {
      return [index, ` ${told}, and only other passages of it were brought back.`];
    }
    return [index, ` ${told}${BUT[state] ?? ""}.`];
  }
}
