"""Significance tests and rankings over records. Imports no torch."""
