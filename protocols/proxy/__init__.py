"""The proxy in front of a provider's API."""
