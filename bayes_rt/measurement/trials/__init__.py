"""What a fit says about the conditions and trials of an experiment."""
