"""Inspects Python code and objects: signatures, tracebacks, source digests and file accesses."""
