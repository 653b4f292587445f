"""Reads user-supplied tables and graphs. docs/custom-data.md specifies the rules."""
