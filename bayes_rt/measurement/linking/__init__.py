"""Linking and equating of test forms."""
