"""OpenTelemetry spans and metrics. They hold names and numbers, and never message text."""
