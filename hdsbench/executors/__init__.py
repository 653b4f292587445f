"""Executors, which run jobs on the local devices or on a Ray cluster."""
