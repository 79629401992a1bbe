"""One command for each table, by subject. The module that measures loads only when it runs."""
