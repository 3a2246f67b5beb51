"""Tells a vote from a question that happens to start with "good" or "bad"."""

from typing import NamedTuple

import regex

from askloop.config.settings import VoteWords
from askloop.kb.answer.smalltalk import smalltalk
from askloop.kb.text import asks, fold

_MENTION = r"(?:(?<![A-Za-z0-9._-])[@＠]\w[\w.-]*|<@\w+>)"  # and not the end of an e-mail address
_MENTIONS = regex.compile(rf"^(?:\s*{_MENTION}[,:，：]?)+|{_MENTION}\W{{0,3}}$")
_ORNAMENT = regex.compile(r"[\p{Emoji_Modifier}\ufe0f\u200b-\u200d]")
_PUNCTUATION = r"[\p{P}\s~]"
# After a vote word: a mark that ends it, or, after an emoji, just a space.
_SEPARATOR = regex.compile(r"[:：,，;；。!！\n—]+|\.\s|\s[-–]\s|(?<=[\p{Emoji_Presentation}\ufe0f])\s")


class TypedVote(NamedTuple):
    good: bool | None  # None withdraws
    reason: str = ""


class VoteParser:
    def __init__(self, words: VoteWords) -> None:
        self._patterns = {}
        for verdict, phrases in ((True, words.good), (False, words.bad), (None, words.withdraw)):
            if spellings := sorted({_normal(phrase) for phrase in phrases} - {""}, key=len, reverse=True):
                word = "|".join(map(regex.escape, spellings))
                self._patterns[verdict] = regex.compile(
                    f"(?:{_PUNCTUATION}*?(?:{word})){{1,3}}{_PUNCTUATION}*"
                )

    def parse(self, text: str) -> TypedVote | None:
        text = _MENTIONS.sub("", text.strip()).strip()
        if vote := self._whole(text):
            return vote
        separator = _SEPARATOR.search(text, 1, 60)
        if not separator or not (vote := self._whole(text[: separator.start()])):
            return None
        rest = text[separator.end() :].strip()
        colon = separator[0][0] in ":："
        if vote.good is False and (colon or not asks(rest)):
            return TypedVote(False, rest)
        if vote.good and ((colon and not asks(rest)) or smalltalk(rest) == "welcome"):
            return TypedVote(True, rest if colon else "")
        return None

    def _whole(self, text: str) -> TypedVote | None:
        text = _normal(text) if len(text) <= 60 else ""
        return next(
            (TypedVote(verdict) for verdict, pattern in self._patterns.items() if pattern.fullmatch(text)),
            None,
        )


def _normal(text: str) -> str:
    return " ".join(_ORNAMENT.sub("", fold(text)).split())
