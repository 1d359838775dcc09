"""Frames become the responses of persons to the items of a test."""
