"""The `stepsize` command, as pip installs it."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would wait for the Rust code to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.command(sys.argv))
