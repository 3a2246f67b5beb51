"""Errors that a user can act on. Anything else is a bug."""

from pydantic import ValidationError

from askloop.config.language import say


class AskloopError(Exception):
    """Its text is one line with the cause and, where there is one, the remedy."""

    def say(self, language: str) -> str:
        return str(self)


class Refusal(AskloopError):
    """An error that people meet in chat, so its text comes from the message files."""

    def __init__(self, key: str, /, **values: object) -> None:
        super().__init__(say("en", key, **values))
        self.key = key
        self.values = values

    def say(self, language: str) -> str:
        return say(language, self.key, **self.values)


class NotFound(Refusal):
    """No such record."""


class Conflict(Refusal):
    """The record is not in a state that allows this."""


class Outage(AskloopError):
    """A model or an index cannot be used for now. That is no fault of the knowledge base."""


def explain(error: ValidationError) -> str:
    """Name each bad field. Its value is left out: it may be a secret."""
    problems = []
    for problem in error.errors():
        field = ".".join(map(str, problem["loc"]))
        unknown = problem["type"] == "extra_forbidden"
        cause = "unknown name" if unknown else problem["msg"].removeprefix("Value error, ")
        problems.append(f"{field}: {cause}" if field else cause)
    return "; ".join(problems)
