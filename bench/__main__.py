"""`python -m bench`. Its commands are in `bench/commands`."""

import click

from bench.commands import load, quality, safety, speed


@click.group(context_settings={"show_default": True, "max_content_width": 100})
def main() -> None:
    """Benchmarks of Library of Context. Peers and plots need `pip install -e '.[bench]'`."""


for subject in quality, speed, load, safety:
    for value in vars(subject).values():
        if isinstance(value, click.Command):
            main.add_command(value)

if __name__ == "__main__":
    main(prog_name="python -m bench")
