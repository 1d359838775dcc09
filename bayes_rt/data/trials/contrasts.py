"""Moved."""

from ..contrasts import *  # noqa: F403
