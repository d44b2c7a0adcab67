"""Starts the command without running `stepsize/__init__.py`, as importing NumPy outlasts most commands."""

import sys
from importlib.util import find_spec, module_from_spec


def main() -> None:
    if package := find_spec("stepsize"):
        sys.modules.setdefault("stepsize", module_from_spec(package))
    from stepsize import _command

    _command.main()
