"""Benchmarks. From the repository root: `python -m bench --help`."""
