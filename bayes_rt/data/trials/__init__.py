"""Frames and formulas become the trials of an experiment."""
