"""Where everything is kept.

`store.py` is what the actors use, and `rules/` says what each write means. `sqlite/` and
`postgres/` hold the statements that `statements.py` asks for.
"""
