"""Moved."""

from .trials.summaries import TrialsSummary as TrialsSummary
