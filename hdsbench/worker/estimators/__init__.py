"""Estimators: how a worker profiles and fits each kind of model."""
