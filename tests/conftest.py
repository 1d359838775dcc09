import os
from pathlib import Path

import pytest
from hypothesis import settings

# The first call of a kernel compiles it, so no example has a deadline.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real data sets and other packages' answers."""
    folder = os.environ.get("BAYES_RT_REFERENCE_DATA")
    if not folder:
        pytest.skip("set BAYES_RT_REFERENCE_DATA to the folder of reference data")
    return Path(folder)
