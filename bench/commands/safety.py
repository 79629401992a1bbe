"""Whether anything is lost, revived or leaked."""

import click

from bench import places
from bench.commands.options import (
    number,
    table,
)
from bench.report import Table


@table()
@number("--kills", 1000)
@number("--postgres-kills", 300, "Of workers and of a server that this starts.", least=0)
@number("--power-cuts", 500, least=0)
@number("--seed", 0, least=0)
def crashes(kills: int, postgres_kills: int, power_cuts: int, seed: int) -> Table:
    """Kill processes and cut the power at random moments, and count what was lost."""
    from bench.crashes import crashes

    with places.scratch() as folder:
        return crashes(folder, kills, postgres_kills, power_cuts, seed)


@table()
@number("--steps", 100_000)
@click.option("--release", type=click.Choice(["2.0.0"]), help="Test that in place of this code.")
def overlaps(steps: int, release: str | None) -> Table:
    """Run users' calls in overlapping order, and count what was lost, revived or leaked."""
    from bench.overlaps.table import overlaps

    with places.scratch() as folder:
        return overlaps(folder, steps, release)
