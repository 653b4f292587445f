"""Factories, reference implementations and plugins that the tests share."""
