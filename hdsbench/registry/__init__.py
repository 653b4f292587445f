"""Plugin specifications, their discovery, and their lookup by name."""
