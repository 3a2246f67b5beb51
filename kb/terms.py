"""Turns text into search terms: English stemmed, Chinese segmented, codes in every spelling."""

import re
import threading
from functools import cache, lru_cache
from itertools import pairwise

import Stemmer

from askloop.config.language import HAN, packaged
from askloop.kb.text import fold

_LETTER = rf"[^\W_{HAN}]"
_TOKEN = re.compile(rf"([{HAN}]+)|({_LETTER}+(?:[-‐‑–_.]{_LETTER}+)*)")
_PART = re.compile(r"\d+|[^\W\d_]+")
_STOP_WORDS = frozenset(word for words in packaged("stopwords")["stop"].values() for word in words.split())

_stemmer = Stemmer.Stemmer("english", 0)
_stemming = threading.Lock()  # a stemmer is not thread-safe


def terms(text: str) -> list[str]:
    found: list[str] = []
    for chinese, word in _TOKEN.findall(fold(text)):
        found += _segment(chinese) if chinese else _spellings(word)
    return found


def _segment(run: str) -> list[str]:
    import rjieba  # loads a dictionary, which an English KB never needs

    return [word for word in rjieba.cut_for_search(run, hmm=False) if word not in _STOP_WORDS]


@lru_cache(maxsize=50_000)
def _spellings(word: str) -> tuple[str, ...]:
    """Both alm-1017 and alm1017 give alm, 1017 and alm1017."""
    parts = _PART.findall(word)
    with _stemming:
        stems = [_stemmer.stemWord(part) for part in parts if part not in _STOP_WORDS]
    if len(parts) > 1 and ("_" in word or any(part.isdigit() for part in parts)):
        stems.append(_joined(parts))
    return tuple(stems)


def _joined(parts: list[str]) -> str:
    # Digits keep their boundary: 1.10 is not 11.0.
    return re.sub(r"(?<!\d)\.|\.(?!\d)", "", ".".join(parts))


def pairs(terms: list[str]) -> list[str]:
    """Neighbouring terms, so that words in the asker's order count for more than words far apart."""
    return [f"{first}+{second}" for first, second in pairwise(terms)]


@cache
def light_terms() -> frozenset[str]:
    """Those that say little of a question's topic."""
    light = packaged("stopwords")["light"]
    return frozenset([*terms(light["en"]), *light["zh"].split()])
