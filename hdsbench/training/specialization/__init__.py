"""Specialisation of a PyG model to one graph: record its forward pass, then rewrite the record."""
