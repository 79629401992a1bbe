"""Ways into agents that already exist: hooks, set-up, import and framework adapters."""
