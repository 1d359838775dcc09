"""Signs that numbers are not what they were declared to be. Each function describes the faults it finds."""
