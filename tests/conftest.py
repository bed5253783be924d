import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of outside test data, which is not part of the project."""
    if "PSISTAR_DATA" not in os.environ:
        pytest.skip("set PSISTAR_DATA to the folder of outside test data")
    return Path(os.environ["PSISTAR_DATA"])
