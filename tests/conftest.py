import json
import warnings
from pathlib import Path

import pandas as pd
import pytest

import bayescoin as bc

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"


@pytest.fixture(scope="session")
def reference():
    """Read a file of public reference data, or skip where that folder is absent."""

    def read(name, as_path=False):
        path = REFERENCE / name
        if not path.exists():
            pytest.skip(f"the reference data ({name}) are not beside this checkout")
        if as_path:
            return path
        if path.suffix == ".json":
            return json.loads(path.read_text())
        return pd.read_csv(path)

    return read


@pytest.fixture
def tolerant():
    """For tests of numbers alone, on data too few for NUTS or that the model does not fit."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bc.BayescoinWarning)
        yield
