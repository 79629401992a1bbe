"""The daemon and its client."""
