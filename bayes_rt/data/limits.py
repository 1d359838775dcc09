"""Size limits, set far above real use, so that a mistake is refused before it takes the memory."""

MAX_FILE_BYTES = 2_000_000_000
MAX_CELLS = 500_000_000
MAX_TRIALS = 20_000_000
MAX_TERMS = 1_000
# Scores are held as int8.
MAX_CATEGORIES = 127


def check_size(what: str, size: int, limit: int) -> None:
    """Refuse a size above its limit."""
    if size > limit:
        raise ValueError(f"Too many {what}: {size:,}, and the limit is {limit:,}.")
