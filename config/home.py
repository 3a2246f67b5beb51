"""The folder that holds one installation's settings and data."""

import os
from pathlib import Path

from askloop.config.errors import AskloopError


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("ASKLOOP_HOME") or "~/.askloop").expanduser().resolve()
        self.settings = self.path / "askloop.toml"
        self.synonyms = self.path / "synonyms.json"
        self.questions = self.path / "questions.jsonl"
        self.reports = self.path / "audit_reports"
        self.data = self.path / "data"

    def create(self) -> None:
        try:
            # Each gets the mode: the home itself may be an existing folder that others can read.
            for folder in (self.path, self.data, self.reports):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise AskloopError(f"Cannot use {self.path} as a home: {error.strerror}.") from None
