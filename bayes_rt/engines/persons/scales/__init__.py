"""The integral over several correlated abilities."""
