"""How a hook's event reaches a running server."""
