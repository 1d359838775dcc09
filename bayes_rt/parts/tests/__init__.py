"""The parts of a test model: its columns, scores, times and population."""
