"""The rules for response times."""

SECONDS_PER_UNIT: dict[str, float] = {"ms": 0.001, "s": 1.0, "min": 60.0}


def check_time_options(time_unit: object, time_limit: object) -> None:
    """Check the unit and the limit."""
