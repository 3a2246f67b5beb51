"""Greetings and thanks, which need no search."""

import re

from askloop.config.language import packaged
from askloop.kb.text import fold


def _bare(text: str) -> str:
    return re.sub(r"[\W_]+", "", fold(text))


_KINDS = {_bare(phrase): kind for kind, phrases in packaged("smalltalk").items() for phrase in phrases}


def smalltalk(text: str) -> str | None:
    """The key of the message that answers it, if that is all it is."""
    return _KINDS.get(_bare(text)) if len(text) < 40 else None
