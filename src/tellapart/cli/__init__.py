"""The `tellapart` command."""
