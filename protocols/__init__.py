"""The HTTP daemon, the MCP server and the provider proxy: requests in, operations out."""
