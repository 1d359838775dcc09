"""The statistics from which models are composed."""
