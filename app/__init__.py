"""Answers questions from a knowledge base in chat, and gets better every time it is wrong."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from askloop.config.errors import AskloopError
    from askloop.core import Askloop
    from askloop.kb.search.hits import Hit
    from askloop.review.cases import Badcase
    from askloop.review.exchanges import Answer

__all__ = ["Answer", "Askloop", "AskloopError", "Badcase", "Hit"]

# Imported on first use, so that `askloop --help` and the file readers start quickly.
_MODULES = {
    "Answer": "review.exchanges",
    "Askloop": "core",
    "AskloopError": "config.errors",
    "Badcase": "review.cases",
    "Hit": "kb.search.hits",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'askloop' has no attribute {name!r}")
    return resolve_name(f"askloop.{_MODULES[name]}:{name}")
