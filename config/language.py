"""The bot's own words, in the asker's language."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002ffff"

_CHARACTER = re.compile(f"[{HAN}]")
_WORD = re.compile(r"\b[A-Za-z][a-z]+\b", re.ASCII)  # codes such as ALM-1017 belong to no language


def has_chinese(text: str) -> bool:
    return not text.isascii() and bool(_CHARACTER.search(text))


def detect(text: str) -> str | None:
    """A language's code, or None when the text gives no hint."""
    characters, words = len(_CHARACTER.findall(text)), len(_WORD.findall(text))
    if not characters and not words:
        return None
    # Chinese questions often quote an English error message; the reverse is rare.
    return "zh" if characters * 2 > words else "en"


@cache
def packaged(name: str) -> dict[str, Any]:
    return tomllib.loads((files("askloop.config") / f"{name}.toml").read_text(encoding="utf-8"))


def say(language: str, key: str, /, **values: object) -> str:
    template: str = packaged(f"messages/{language}")[key]
    return template.format(**values)
