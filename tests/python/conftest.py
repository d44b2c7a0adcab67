from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
TABLES = ["diabetes", "digits", "wine_quality", "california", "diamonds", "ames"]


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets, which are not part of the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not beside the repository")
    return folder


@pytest.fixture(scope="session", params=TABLES)
def table(request, shared):
    """X and y of each real table in turn."""
    arrays = np.load(shared / f"{request.param}.npz")
    return arrays["X"], arrays["y"]
