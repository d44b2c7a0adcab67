"""Reading CSV files against pandas, and `advise` from file to screen against importing scikit-learn."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, command, comparisons, race
from problems import DIAMONDS

import stepsize


def against_pandas(task: str, path: Path, target: str) -> Row:
    """pandas only parses; ours also checks the columns and makes text one-hot."""
    encoded = pd.get_dummies(pd.read_csv(path).drop(columns=target), drop_first=True)
    np.testing.assert_allclose(stepsize.read(path, target).X, encoded.to_numpy(float), atol=1e-12)
    times = race({"ours": lambda: stepsize.read(path, target), "pandas": lambda: pd.read_csv(path)})
    size = f"{path.stat().st_size / 1e6:.1f} MB"
    return Row(f"read {task}", times["ours"], "pandas.read_csv", times["pandas"], size)


def file_to_screen() -> Row:
    """Both are fresh processes."""
    ours = [str(command()), "advise", str(DIAMONDS), "--target", "price", "--standardize"]
    theirs = [sys.executable, "-c", "from sklearn.linear_model import SGDRegressor"]
    times = race(
        {
            "ours": lambda: subprocess.run(ours, check=True, capture_output=True),
            "theirs": lambda: subprocess.run(theirs, check=True),
        }
    )
    return Row(
        "`advise` on diamonds, file to screen", times["ours"], "importing SGDRegressor", times["theirs"]
    )


def rows() -> Iterator[Row]:
    random = np.random.default_rng(0)
    frames = {
        "diamonds ten times over, with text": (pd.concat([pd.read_csv(DIAMONDS)] * 10), "price"),
        "100,000 x 30 floats": (pd.DataFrame(random.normal(size=(100_000, 30))).add_prefix("x"), "x0"),
        "10,000 x 784 pixels": (pd.DataFrame(random.integers(0, 256, (10_000, 784))).add_prefix("x"), "x0"),
    }
    yield against_pandas("diamonds.csv.gz", DIAMONDS, "price")
    with tempfile.TemporaryDirectory() as folder:
        for task, (frame, target) in frames.items():
            frame.to_csv(Path(folder, "table.csv"), index=False)
            yield against_pandas(task, Path(folder, "table.csv"), target)
    yield file_to_screen()


def table() -> Iterator[list[str]]:
    return comparisons(rows())
