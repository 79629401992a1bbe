"""Register the MCP server, the hooks and the instructions with a host."""
