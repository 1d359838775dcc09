"""Builders: each takes data or a design and returns a PyMC model."""
