"""Who owns what state, their mailboxes, and their supervision."""
