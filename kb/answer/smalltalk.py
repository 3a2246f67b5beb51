"""Greetings and thanks, which need no search."""

import re

from askloop.config.language import packaged
from askloop.kb.text import fold


def _bare(text: str) -> str:
    return re.sub(r"[\W_]+", "", fold(text))


_KINDS = {_bare(phrase): kind for kind, phrases in packaged("smalltalk").items() for phrase in phrases}


def smalltalk(text: str) -> str | None:
    """The key of the message that answers it, if phrases like these are all that it is."""
    if len(text) > 80:
        return None
    kinds = [_KINDS.get(phrase) for phrase in map(_bare, re.split(r"[,.!，。！;；]", text)) if phrase]
    return _KINDS.get(_bare(text)) or (kinds[-1] if kinds and all(kinds) else None)
