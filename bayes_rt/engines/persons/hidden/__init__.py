"""What the tuned kernels add for times by score, where a time-out hides the score or it is missing."""
