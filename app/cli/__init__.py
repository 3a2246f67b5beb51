"""The command line. Its commands are thin, and import what they need only when they run."""

import io
import sys

from askloop.cli import admin, asking, auditing, knowledge, reviewing
from askloop.cli.shared import root

__all__ = [
    "admin",
    "asking",
    "auditing",
    "knowledge",
    "main",
    "reviewing",
]  # importing them adds their commands


def main(arguments: list[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # --home belongs to the root, but people write it anywhere.
    for at, argument in enumerate(arguments):
        if argument == "--":
            break
        if argument == "--home" or argument.startswith("--home="):
            end = at + 1 + (argument == "--home")
            arguments = [*arguments[at:end], *arguments[:at], *arguments[end:]]
            break
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may have no Chinese
    root(arguments, prog_name="askloop")
