"""The values that every other part speaks of: events, books, errors and limits."""
