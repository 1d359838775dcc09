"""Sampling, checks, comparison, calibration, Bayes factors and planning."""
