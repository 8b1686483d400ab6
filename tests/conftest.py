import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def sample_data():
    """The folder of real KITTI and NYU frames, which are not ours to ship."""
    if "DEPTHCUE_SAMPLE_DATA" not in os.environ:
        pytest.skip("DEPTHCUE_SAMPLE_DATA is not set")
    return Path(os.environ["DEPTHCUE_SAMPLE_DATA"])
