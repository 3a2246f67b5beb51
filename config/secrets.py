"""Keeps secrets out of logs, whichever library writes them."""

import logging
import os
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from pydantic import BaseModel, SecretStr

from askloop.config.settings import revealed


def secrets_in(settings: BaseModel) -> Iterator[str]:
    for _, value in settings:
        if isinstance(value, SecretStr):
            yield revealed(value)
        elif isinstance(value, BaseModel):
            yield from secrets_in(value)


class Redactor(logging.Filter):
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        super().__init__()
        self._secrets: set[str] = set()
        self.add([*secrets, os.environ.get("ANTHROPIC_API_KEY", "")])

    def add(self, secrets: Iterable[str]) -> None:
        # Hiding a very short one would garble every line.
        self._secrets |= {
            form for secret in secrets if len(secret) >= 6 for form in (secret, quote(secret, safe=""))
        }

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.redact(record.getMessage()), None
        if record.exc_info:
            record.exc_text = self.redact(logging.Formatter().formatException(record.exc_info))
            record.exc_info = None
        return True
