"""`savings`: what a host's own sessions cost, and what they would have cost with us."""

from pathlib import Path

import click
from tqdm import tqdm

from library_of_context.cli.common import TOKEN_BUDGET, output_file, print_json
from library_of_context.cli.terminal import printable
from library_of_context.integrations.savings import summary
from library_of_context.integrations.savings.estimate import Options, Savings, estimate
from library_of_context.integrations.savings.page import html
from library_of_context.integrations.savings.reading import transcripts_of
from library_of_context.model.errors import InputError
from library_of_context.protocols.config import Config

_KEEP_WARM_MINUTES = 30  # about as long as refreshes stay well below the price of a rewrite
_WARNINGS = 5  # the other files are only counted, so that they do not flood the screen
_BAR = "{l_bar}{bar}| {elapsed}<{remaining}"


def _check(found: Savings) -> None:
    for path, reason in [*found.skipped.items()][:_WARNINGS]:
        click.echo(printable(f"Skipped {path}: {reason.rstrip('.')}."), err=True)
    if not found.bills.without.total:
        why = summary.left_out(found) or ["No request in these files has its usage recorded."]
        raise InputError(f"There is nothing to price. {' '.join(why)}")


@click.command()
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML page."
)
@click.option(
    "--keep-warm",
    "minutes",
    type=click.IntRange(1),
    default=_KEEP_WARM_MINUTES,
    metavar="MINUTES",
    help="Estimate this setting of `run`, in a column of its own.",
)
@click.option("--budget", type=TOKEN_BUDGET, help="Estimate this setting of `run`.")
@click.pass_obj
def savings(
    config: Config,
    path: Path | None,
    as_json: bool,
    output: Path | None,
    minutes: int,
    budget: int | None,
) -> None:
    """Price your own sessions, with us and without.

    It reads the transcripts of Claude Code and Codex, changes nothing and sends nothing. PATH is a
    transcript, a folder of them, or a project's folder. Without it, the current project is priced.
    """
    paths = transcripts_of(path)
    if output and output.exists() and any(map(output.samefile, paths)):
        raise InputError("--output is one of the transcripts. Give another path.")
    sizes = {each: each.stat().st_size for each in paths}
    size = sum(sizes.values())
    with tqdm(desc="Pricing", total=size, bar_format=_BAR, disable=None, leave=False) as bar:
        found = estimate(
            sizes, Options(budget, minutes), lambda n: bar.update(min(n, size - bar.n))
        )
    _check(found)
    if as_json:
        print_json(summary.as_json(found))
    else:
        click.echo(printable(summary.text(found)))
    if output:
        with output_file(config, output) as file:
            file.write_text(html(found), encoding="utf-8")
        click.echo(f"\nWrote {output}.", err=as_json)
    elif not as_json:
        click.echo("\nAdd `--output savings.html` for a chart, and for each session's figures.")
