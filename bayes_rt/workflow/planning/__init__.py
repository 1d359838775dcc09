"""Plans for the size of a study."""
