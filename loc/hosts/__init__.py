"""What we know of the programs that call a model through us, such as Claude Code."""
