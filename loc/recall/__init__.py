"""Word and vector indexes, and ranking. No I/O."""
