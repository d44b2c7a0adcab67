"""Races stepsize against its peers, and rewrites the tables of docs/benchmarks.md.

Give names, such as `advising solving`, to run only those parts. Each is a module with a `table()`.
"""

from __future__ import annotations

import re
import sys
from importlib import import_module

from problems import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"
PARTS = ["advising", "racing", "training", "solving", "logistic", "reading", "interfaces", "growth"]

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        lines = []
        for cells in import_module(part).table():
            lines.append(f"| {' | '.join(cells)} |")
            print(lines[-1], flush=True)
        lines.insert(1, "|---" * len(cells) + "|")
        before, after = re.split(rf"(?<=## {part.title()}\n\n)(?:\|.*\n)*", PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(before + "\n".join(lines) + "\n" + after, encoding="utf-8")
