"""`quickstart`: govern a long thread, and recall something that was paged out."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import click
from tqdm import tqdm

from library_of_context.api.library import LibraryOfContext
from library_of_context.cli import sample
from library_of_context.cli.common import TOKEN_BUDGET
from library_of_context.cli.terminal import printable
from library_of_context.integrations.importers.reading import turns_in
from library_of_context.model.errors import InputError
from library_of_context.model.values import GovernedPrompt
from library_of_context.protocols.config import Config
from library_of_context.text.words import terms

Turn = tuple[str, str, datetime | str | None]
_SHORT_TURN_CHARS = 600  # a turn that is asked about must fit in the small budget
_RARE_WORDS = 4  # in the question; this many single out one turn
_SHOWN_HITS, _SHOWN_CHARS = 3, 200  # so that the result fits on one screen
_INDEXING_SECONDS = 300  # with the model's download; then the demonstration goes on by words


def _own_turns(path: Path) -> list[Turn]:
    turns: list[Turn] = [*turns_in(path)]
    if not turns:
        raise InputError(f"{path} holds no messages. Give a JSON list of role and content objects.")
    return turns


def _question_about(turns: Sequence[Turn]) -> tuple[list[str], str]:
    """An early turn with words of its own, and a question made from the rarest of them."""
    words = [terms(text) for _, text, _ in turns]
    seen = Counter(word for some in words for word in some)
    early = [i for i in range(len(turns) // 3 + 1) if turns[i][0] in ("user", "assistant")] or [0]

    def fitness(index: int) -> tuple[bool, int, int]:
        own_words = sum(seen[word] == 1 for word in words[index])
        return len(turns[index][1]) < _SHORT_TURN_CHARS, min(_RARE_WORDS, own_words), -index

    best = max(early, key=fitness)
    rare = sorted(words[best], key=seen.__getitem__)[:_RARE_WORDS]
    return [turns[best][1]], f"What did we say about {', '.join(rare)}?"


def _story(prompt: GovernedPrompt, question: str, search: str, wanted: Sequence[str]) -> str:
    whole, sent = prompt.account["history_tokens"], prompt.token_count
    hits = prompt.desk.hits
    best = [hit for hit in hits if any(hit.record.text in text for text in wanted)] or hits
    best = sorted(best, key=lambda hit: -hit.score)[:_SHOWN_HITS]
    recalled = [
        f"    {datetime.fromtimestamp(record.created_at).astimezone():%d %b %Y}, "
        f"{record.metadata['role']}: {' '.join(record.text.split())[:_SHOWN_CHARS]}\n"
        for record in sorted((hit.record for hit in best), key=lambda record: record.created_at)
    ]
    return (
        f"A thread of {prompt.event_count:,} turns, {whole:,} tokens in all. The user asks:\n\n"
        f"    {question}\n\n"
        f"{prompt.paged_out_events:,} turns are paged out. Searching by {search} brought "
        f"back {len(hits)}, among them:\n\n"
        f"{''.join(recalled)}\n"
        f"Sent: {sent:,} tokens of a budget of {prompt.token_budget:,}, "
        f"which is {sent / whole:.0%} of the whole history."
    )


@click.command()
@click.argument("messages", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--ask", metavar="QUESTION", help="Your own question about the thread.")
@click.option("--budget", default=1000, type=TOKEN_BUDGET, help="In tokens.")
@click.pass_obj
def quickstart(config: Config, messages: Path | None, ask: str | None, budget: int) -> int:
    """See it work on a sample thread, or on your own MESSAGES file. Nothing is kept."""
    turns: list[Turn] = _own_turns(messages) if messages else [*sample.conversation()]
    wanted, question = (
        _question_about(turns) if messages else ([sample.FACT, sample.CHANGE], sample.QUESTION)
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        LibraryOfContext(Path(folder, "quickstart.sqlite"), embedder=config.embedder) as library,
    ):
        thread = library.open_context_governor("quickstart", token_budget=budget)
        for role, text, when in tqdm(turns, desc="Storing", unit="turn", disable=None, leave=False):
            thread.record(role, text, occurred_at=when, protected=False)
        thread.flush(timeout=_INDEXING_SECONDS)
        prompt = thread.prepare(ask or question)
        embedder = library.stats()["embedder"]

    hits = prompt.desk.hits
    click.echo(
        printable(_story(prompt, ask or question, embedder["search"], [] if ask else wanted))
    )
    if embedder["error"]:
        click.echo(embedder["error"], err=True)
    shown = " ".join(" ".join(message["content"] for message in prompt.messages).split())
    found = all(
        any(hit.record.text in text for hit in hits) or " ".join(text.split()) in shown
        for text in wanted
    )
    if prompt.token_count > budget or not (ask or found):
        click.echo(
            "FAIL: the request does not hold the turn that was asked about. Try a larger --budget."
        )
        return 1
    click.echo(
        "PASS: the request fits" + ("." if ask else ", and it holds the turn that was asked about.")
    )
    return 0
