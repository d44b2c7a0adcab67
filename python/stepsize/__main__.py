"""`python -m stepsize` is the command."""

from ._command import main

main()
