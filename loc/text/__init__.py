"""Plain text: its words, its chunks, its excerpts and the credentials in it."""
