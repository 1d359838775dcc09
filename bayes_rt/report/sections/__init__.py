"""The sections of a fit's report, by subject."""
