"""Checks of priors and of fits."""
