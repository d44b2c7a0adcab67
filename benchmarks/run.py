"""Races stepsize against its peers, and rewrites the tables of docs/benchmarks.md.

Give names, such as `advising solving`, to run only those parts.
"""

from __future__ import annotations

import re
import sys
from importlib import import_module
from pathlib import Path

from harness import Row

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
PARTS = ["advising", "training", "solving", "reading"]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def line(row: Row) -> str:
    ratio = f"{float(f'{row.theirs / row.ours:.3g}'):,g}"
    return (
        f"| {row.task} | {duration(row.ours)} | {row.peer} | {duration(row.theirs)} | {ratio} | {row.note} |"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        lines = ["| task | ours | against | theirs | theirs / ours | note |", "|---|---|---|---|---|---|"]
        for row in import_module(part).run():
            lines.append(line(row))
            print(lines[-1], flush=True)
        before, after = re.split(rf"(?<=## {part.title()}\n\n)(?:\|.*\n)*", PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(before + "\n".join(lines) + "\n" + after, encoding="utf-8")
