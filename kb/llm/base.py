"""What askloop asks of a language model, whichever service runs it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

from askloop.config.errors import Outage
from askloop.config.language import packaged

PROMPTS: dict[str, str] = packaged("prompts")

OnText = Callable[[str], None]  # gets all of the text so far


class Rejected(Outage):
    """The service refuses our key, model or request. Only the operator can mend that."""


@dataclass
class Prompt:
    system: str
    question: str
    passages: list[tuple[str, str]] = field(default_factory=list)  # source and text
    template: str = "{question}"
    history: list[tuple[str, str]] = field(default_factory=list)  # question and answer
    cite: bool = False
    model: str | None = None

    def around_data(self) -> list[str]:
        """The template's text before and after the passages. Braces in the question stay as they are."""
        return [part.replace("{question}", self.question) for part in self.template.split("{data}", 1)]

    def as_text(self) -> str:
        passages = (
            f'<passage number="{number}">\n{_inert(source)}\n{_inert(text)}\n</passage>'
            for number, (source, text) in enumerate(self.passages, 1)
        )
        return "\n".join(passages).join(self.around_data())

    def system_text(self) -> str:
        return f"{self.system} {PROMPTS['cite']}" if self.cite else self.system

    def earlier_messages(self) -> list[dict[str, str]]:
        roles = ("user", "assistant")
        return [
            {"role": r, "content": text} for turn in self.history for r, text in zip(roles, turn, strict=True)
        ]


@dataclass
class Completion:
    text: str  # it cites as [1], [2]
    tokens_in: int = 0
    tokens_out: int = 0


class LanguageModel(ABC):
    name: str

    @abstractmethod
    async def complete(self, prompt: Prompt, on_text: OnText) -> Completion:
        """A whole reply, or an Outage."""

    @abstractmethod
    async def close(self) -> None: ...


def failure(service: str, status: int | None, kind: str) -> Outage:
    """The service's own words are left out: they can echo the key or the question."""
    if status in (401, 403):
        return Rejected(f"{service} rejected the API key ({status}).")
    if status in (400, 404):
        return Rejected(
            f"{service} rejected the request ({status}, {kind}). Check llm.model and llm.base_url."
        )
    return Outage(f"{service} failed ({kind}).")


def _inert(text: str) -> str:
    return re.sub(r"(?i)<(?=\s*/?\s*passage)", "&lt;", text)  # a passage cannot close its own tag
