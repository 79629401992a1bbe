"""What reaches a prompt, and what it costs."""

from collections.abc import Iterable
from pathlib import Path

import click

from bench import datasets
from bench.commands.options import (
    PATH,
    cache,
    most_chats,
    number,
    numbers,
    paths,
    table,
)
from bench.report import Table
from bench.vectors import CachedModel


@table(datasets.WHERE)
@paths
@click.option("--filler", multiple=True, type=PATH, help="LongMemEval, for impersonal chats.")
@numbers("--other-chats", "0", "How many of those to mix in.")
@click.option(
    "--system", "systems", multiple=True, type=click.Choice(["ours", "mem0", "langgraph"])
)
@number("--budget", 4000)
@cache
def everyday(
    paths: list[Path],
    filler: list[Path],
    other_chats: list[int],
    systems: list[str],
    budget: int,
    cache: Path,
) -> Table:
    """What a user's new chat gets of their earlier ones. bench/data/everyday has such users."""
    from bench.everyday import everyday

    others, chosen = datasets.impersonal(filler), systems or ["ours", "mem0", "langgraph"]
    if max(other_chats) > len(others):
        raise datasets.DataError(f"--filler holds {len(others)} impersonal chats. Give more.")
    return everyday(datasets.chats(paths), others, other_chats, chosen, budget, CachedModel(cache))


@table(datasets.WHERE)
@click.argument("paths", nargs=-1, type=PATH)
@click.option("--write", is_flag=True, help="Replace the files in loc/embedding/models.")
def fit(paths: list[Path], write: bool) -> Table:
    """Fit the built-in models' calibrations."""
    from bench.fitting import fit

    return fit(paths, write=write)


@table(datasets.WHERE)
@paths
@numbers("--budgets", "1000,2000,4000,8000,16000")
@click.option(
    "--system",
    "systems",
    multiple=True,
    type=click.Choice(["ours", "llamaindex", "mem0", "langgraph", "trim"]),
    help="Only this one; may be repeated.",
)
@most_chats
@cache
def recall(
    paths: list[Path], budgets: list[int], systems: list[str], chats: int | None, cache: Path
) -> Iterable[Table]:
    """Labelled evidence in the prompt, beside the peers."""
    from bench.recall import SYSTEMS, recall

    chosen = [system for system in SYSTEMS if system in (systems or SYSTEMS)]
    return recall(datasets.chats(paths, chats), chosen, budgets, CachedModel(cache))


@table(datasets.WHERE)
@paths
@most_chats
@cache
def signals(paths: list[Path], chats: int | None, cache: Path) -> Table:
    """What each ranking signal is worth on each data set."""
    from bench.signals import signals

    return signals(datasets.chats(paths, chats), CachedModel(cache))


@table(datasets.WHERE)
@paths
@numbers("--budgets", "2000,4000,12000")
@click.option("--call", "calls", multiple=True, type=click.Choice(["prepare", "govern"]))
@most_chats
@cache
def live(
    paths: list[Path], budgets: list[int], calls: list[str], chats: int | None, cache: Path
) -> Table:
    """Labelled evidence in the prompt when each question is a real turn."""
    from bench.chats import WAYS, live

    return live(datasets.chats(paths, chats), calls or WAYS, budgets, CachedModel(cache))


@table(datasets.WHERE)
@paths
@numbers("--turns", "15,30,50,100,200", "Where to read the cost so far.")
@number("--chats", 4, "At most this many of each data set, evenly spaced.")
@cache
def cost(paths: list[Path], turns: list[int], chats: int, cache: Path) -> Table:
    """What a chat costs, beside its whole history with a prompt cache."""
    from bench.chats import cost

    return cost(datasets.chats(paths, chats), turns or [1], CachedModel(cache))


@table(datasets.WHERE)
@paths
@number("--chats", 5, "At most this many of each data set, evenly spaced.")
@number("--questions", 20, "At most this many of each chat, evenly spaced.")
def models(paths: list[Path], chats: int | None, questions: int | None) -> Table:
    """The built-in embedding models: recall, download, memory and the first prompt."""
    from bench.models import models

    some = datasets.chats(paths, chats)
    return models([c._replace(questions=datasets.spaced(c.questions, questions)) for c in some])


@table()
@paths
@number("--budget", 16_000, least=256)
@click.option("--trim/--no-trim", default=True, help="Also measure LangChain's trim_messages.")
@cache
def agents(paths: list[Path], budget: int, trim: bool, cache: Path) -> Table:
    """Valid requests, cached cost, and whether the agent could take its next step.

    A path is a JSON file with one agent's `messages`, in OpenAI's chat form or Anthropic's, or a
    folder of such files.
    """
    from bench.agents import agents

    return agents(paths, budget, CachedModel(cache), trim=trim)


@table()
@paths
@click.option("--model", default="claude-sonnet-4-6", help="Whose window and prices apply.")
@click.option("--cliff/--no-cliff", default=True, help="Also measure CliffCompaction.")
@cache
def bills(paths: list[Path], model: str, cliff: bool, cache: Path) -> Table:
    """A Claude Code session's whole bill, beside masking and CliffCompaction at a like size.

    A path is a JSON file with a session's `messages` in Anthropic's form and their `times` in ISO
    8601, or a folder of such files.
    """
    from bench.bills import bills

    return bills(paths, model, CachedModel(cache), cliff=cliff)


@table()
@paths
def readers(paths: list[Path]) -> Table:
    """Words kept from the files in some folders, beside other readers that are installed.

    The reference is the text that pdftotext finds, after LibreOffice has printed an office file.
    """
    from bench.readers import readers

    return readers(paths)
