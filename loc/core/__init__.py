"""Values, budgets, paging, dialects and excerpts. No I/O, no clock, no threads."""
