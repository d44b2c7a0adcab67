"""Profiles and solutions of Dask arrays and data frames.

Workers run each pass on their own partitions, and only summaries travel.
"""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from itertools import accumulate
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask._task_spec import DataNode, List, Task, TaskRef, convert_legacy_graph
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.utils import ensure_dict

from . import _native
from ._data import as_given, options
from ._files import named_encoding, read
from ._frames import are_names
from ._lazy import is_frame, partitions
from ._model import model_fields
from ._plan import plain
from ._profile import READ_ARGUMENTS, Profile
from ._solve import Solution, solution, solve_settings, split_ridge

__all__ = ["profile", "solve"]

# Summaries are merged this many at a time.
FAN_IN = 8

# A column is judged to be an identifier on this many rows.
IDENTIFIER_ROWS = 10_000


def profile(
    X: Any,
    y: Any,
    intercept: bool = True,
    standardize: bool = False,
    ridge: float = 0.0,
    weights: Any = None,
    *,
    start: Any = None,
    horizon: float | None = None,
    findings: bool = True,
) -> Profile:
    """`stepsize.profile` of a Dask array or data frame.

    `y` and `weights` may be Dask or NumPy arrays, Dask series, or names of columns of the frame `X`.
    """
    data, settings = _Partitions(X, y, weights), plain({"horizon": horizon, "findings": findings})
    core = _native.profile_remote(data.sweep, options(intercept, standardize, ridge, start), settings)
    if data.labels is None:
        return Profile(core)
    return Profile(core.named(named_encoding(data.labels), None), None, READ_ARGUMENTS[weights is not None])


def solve(
    X: Any,
    y: Any,
    ridge: float | str = 0.0,
    tol: float = 1e-8,
    method: str = "auto",
    intercept: bool = True,
    standardize: bool = False,
    weights: Any = None,
    max_passes: int | None = None,
    seed: int = 0,
    *,
    loss: str | None = None,
) -> Solution:
    """`stepsize.solve` by "direct", "krylov" or "lbfgs". The data is given as to `profile`, in numbers."""
    data, settings = _Partitions(X, y, weights), solve_settings(tol, method, max_passes, seed=seed)
    ridge, choice = split_ridge(ridge)
    model = options(intercept, standardize, ridge, loss=loss)
    result = _native.solve_remote(data.sweep, model, settings | choice)
    is_named = data.labels is not None and all(isinstance(label, str) for label in data.labels)
    fields = model_fields(result, data.one_target and len(result["coef"]) == 1)
    return solution(fields | {"columns": data.labels if is_named else None}, model["loss"])


class _Partitions:
    """X, y and the weights as arrays that are cut at the same rows, and nowhere else."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self.labels = None
        given = {"X": X, "y": y, "weights": weights}
        parts = {name: part for name, part in given.items() if part is not None and not are_names(part)}
        for (name, part), cut in zip(parts.items(), partitions(list(parts.values())), strict=True):
            given[name] = _array(_frame_array(part, cut, name) if is_frame(part) else part, name)
        if hasattr(X, "columns"):
            *split, self.labels = _split_frame(X, *given.values())
            given = dict(zip(given, split, strict=True))
        arrays = {name: _array(values, name) for name, values in given.items() if values is not None}
        self.one_target = arrays["y"].ndim == 1
        heights = arrays["X"].chunks[0]
        for name, array in arrays.items():
            if len(array) != sum(heights):
                raise ValueError(f"X has {sum(heights)} rows but {name} has {len(array)}")
        self.first_rows = [0, *accumulate(heights[:-1])]
        # The arrays stay referenced, as they keep the user's persisted partitions alive.
        self.arrays = [array.rechunk((heights, -1)[: array.ndim]) for array in arrays.values()]
        self.shared, self.recipes = _recipes(self.arrays)

    def sweep(self, packed: bytes) -> bytes:
        """Runs one pass on every partition, and merges the summaries in a tree."""
        token = uuid4().hex
        order = DataNode(f"pass-{token}", packed)
        level = [
            Task((f"summarise-{token}", i), _summarise, order.ref(), first_row, recipe)
            for i, (first_row, recipe) in enumerate(zip(self.first_rows, self.recipes, strict=True))
        ]
        tasks = [order, *level]
        while len(level) > 1:
            groups = [
                List(*(task.ref() for task in level[i : i + FAN_IN])) for i in range(0, len(level), FAN_IN)
            ]
            level = [
                Task((f"merge-{token}", len(tasks) + i), _merge, group) for i, group in enumerate(groups)
            ]
            tasks += level
        graph = self.shared | {task.key: task for task in tasks}
        return bytes(Delayed(level[0].key, graph).compute(optimize_graph=False))


def _summarise(packed: bytes, first_row: int, blocks: list[Any]) -> bytes:
    return _native.run_pass(packed, as_given(*blocks), first_row)


def _merge(summaries: list[bytes]) -> bytes:
    return _native.merge_summaries(summaries)


def _recipes(arrays: list[Any]) -> tuple[dict[Any, Any], list[Any]]:
    """The tasks that several partitions need, and for each partition one task that does all the rest.

    Left apart, the tasks that make a partition's X and y land on different workers, and rows travel.
    """
    groups = list(zip(*(flatten(array.__dask_keys__()) for array in arrays), strict=True))
    graph = convert_legacy_graph(ensure_dict(HighLevelGraph.merge(*(array.dask for array in arrays))))
    owners: dict[Any, int | None] = {}
    for partition, keys in enumerate(groups):
        stack: list[tuple[Any, int | None]] = [(key, partition) for key in keys]
        while stack:
            key, owner = stack.pop()
            if key not in graph or (key in owners and owners[key] in (owner, None)):
                continue
            needs = graph[key].dependencies
            # What follows the barrier of a shuffle is tied to a worker of its own.
            if key in owners or any(graph[need].block_fusion for need in needs if need in graph):
                owner = None
            owners[key] = owner
            stack += [(need, owner) for need in needs]
    tasks = defaultdict(list)
    for key, owner in owners.items():
        tasks[owner].append(graph[key].substitute({}, key=key))
    ends = [Task("blocks", list, List(*map(TaskRef, keys))) for keys in groups]
    return {task.key: task for task in tasks[None]}, [Task.fuse(*tasks[i], end) for i, end in enumerate(ends)]


def _split_frame(frame: Any, table: Any, y: Any, weights: Any) -> tuple[Any, Any, Any, list[Any]]:
    """X, y, the weights and X's names. Columns given by name are cut out where their partition lies."""
    names = list(frame.columns)

    def take(wanted: list[Any]) -> Any:
        places = [names.index(name) for name in wanted]
        return table.map_blocks(np.take, places, 1, chunks=(table.chunks[0], len(places)), dtype=table.dtype)

    left, parts = list(names), []
    for part in (y, weights):
        wanted = part if isinstance(part, list) else [part]
        if all(isinstance(name, str) for name in wanted):
            if missing := [name for name in wanted if name not in names]:
                raise ValueError(f"X has no column {missing[0]!r}")
            left = [name for name in left if name not in wanted]
            part = take(wanted) if isinstance(part, list) else take(wanted).map_blocks(np.ravel, drop_axis=1)
        parts.append(part)
    # The encoder judges identifiers by their first rows. Columns that count up show which names it suspects.
    if suspects := _identifiers(left, np.arange(16.0)[:, None].repeat(len(left), 1)):
        counters = _identifiers(suspects, take(suspects)[:IDENTIFIER_ROWS].compute())
        left = [name for name in left if name not in counters]
        if counters:
            warnings.warn(f"left out as identifiers: {', '.join(map(repr, counters))}", stacklevel=4)
    return take(left), parts[0], parts[1], left


def _identifiers(names: list[Any], values: Any) -> list[Any]:
    """The columns that the table encoder leaves out as such, given their first `values`."""
    import pandas as pd

    frame = pd.DataFrame(values, columns=names).assign(**{"the feature": 0.0})
    left_out = read(frame, np.zeros(len(frame))).account["left_out"] if len(frame) else []
    found = {column["column"] for column in left_out if column["reason"] != "empty"}
    return [name for name in names if str(name) in found]


def _frame_array(frame: Any, partitions: list[Any], name: str) -> Any:
    """The delayed `partitions` of a frame or series, as an array."""
    types = dict(frame.dtypes) if frame.ndim == 2 else {frame.name: frame.dtype}
    for column, dtype in types.items():
        if dtype.kind not in "biuf":
            raise ValueError(f"column {column!r} of {name} has the type {dtype}; it must hold numbers")
    dtype = np.float32 if all(dtype == np.float32 for dtype in types.values()) else np.float64
    token, rest = f"values-{uuid4().hex}", frame.ndim - 1
    tasks = [
        Task((token, i, *[0] * rest), _values, TaskRef(part.key), dtype) for i, part in enumerate(partitions)
    ]
    graph = ensure_dict(partitions[0].dask) | {task.key: task for task in tasks}
    return da.Array(graph, token, ((math.nan,) * len(tasks), *[(len(types),)] * rest), dtype)


def _values(partition: Any, dtype: Any) -> Any:
    return partition.to_numpy(dtype, na_value=np.nan)


def _array(values: Any, name: str) -> Any:
    """A Dask array of one or two dimensions whose chunks have known sizes."""
    array = da.asarray(values)
    if array.ndim not in (1, 2) or (name == "weights" and array.ndim != 1):
        raise ValueError(f"{name} cannot have the shape {array.shape}")
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array
