"""What a platform's adapter must do: translate events in and messages out. Everything else is shared."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

from sqlalchemy.exc import DBAPIError

from askloop.bots.markup import Span, plain
from askloop.config.errors import AskloopError
from askloop.config.settings import Access

SettingsT = TypeVar("SettingsT", bound=Access)


@dataclass
class Event:
    id: str  # the same for each delivery of it
    chat: str
    sender: str
    text: str = ""  # without the bot's mention
    kind: Literal[
        "message",
        "edit",
        "slash",  # the text of a slash command, which may be a command or a question
        "button",  # the text is the button's command
        "reaction",  # the text is "good", "bad REASON", "withdraw", or "withdraw good" to take back only that
        "media",
        "joined",
        "moved",  # the text is the chat's new id
        "nudge",  # it only asks for messages that are being held
    ] = "message"
    direct: bool = True
    addressed: bool = False  # in a group: by a mention, or as a reply to the bot
    follows: bool = False  # in a thread where talking on, with no mention, is talking to the bot
    thread: str = ""
    reply_to: str = ""  # the id of the message that it replies or reacts to
    ref: str = ""  # or that message's `Message.ref`
    anonymous: bool = False  # several people share this sender
    barred: bool = False  # the platform's settings keep this sender out
    language: str = ""  # of the sender's app
    at: float = field(default_factory=time.time)
    context: dict[str, Any] = field(default_factory=dict)  # JSON, which comes back on each reply


class Button(NamedTuple):
    label: str
    command: str  # 64 bytes at most


@dataclass
class Message:
    """It fits the platform's limit."""

    chat: str
    spans: list[Span]
    thread: str = ""
    direct: bool = True
    buttons: list[Button] = field(default_factory=list)
    votable: bool = False  # its two buttons are the good and the bad vote
    ref: str = ""  # names the answer, for a platform whose vote control carries an id of ours
    part: int = 0
    quiet: bool = False  # it confirms a button press, and need not be seen by all
    preview: str = ""  # what `Adapter.preview` returned: this message replaces that
    context: dict[str, Any] = field(default_factory=dict)  # of the event replied to; empty for a push

    @property
    def text(self) -> str:
        return plain(self.spans)


class Rate(NamedTuple):
    messages: int
    seconds: float
    per: Literal["chat", "group", "bot"] = "chat"


@dataclass(frozen=True)
class Abilities:
    limit: int  # in the unit of `Adapter.size`
    buttons: bool = False
    edits: float | None = None  # the seconds between two previews of an answer; None if it cannot show them
    pushes: bool = True  # if not, what nobody has just asked for waits for the chat's next event
    passive_seconds: float = 0  # how long a reply waits for `Host.collect` before it is sent
    rates: tuple[Rate, ...] = ()
    prefix: str = "!"  # for commands in the help text

    @property
    def may_hold(self) -> bool:
        return not self.pushes or bool(self.passive_seconds)


class Retry(Exception):
    """It may work later."""

    def __init__(self, cause: str, after: float | None = None) -> None:
        super().__init__(cause)
        self.after = after


class Undeliverable(Exception):
    """It will never work."""


class Hold(Exception):
    """It cannot be sent until the chat next writes."""


class Moved(Exception):
    """The chat has a new id, which is the exception's text."""


def cause_of(error: Exception) -> str:
    """For the log. A library's own text is left out: it may hold a URL with a token in it."""
    ours = isinstance(error, Retry | Undeliverable | AskloopError | DBAPIError)
    return str(error).partition("\n")[0].rstrip(".") if ours else type(error).__name__


@dataclass
class Request:
    method: str
    query: Mapping[str, str]
    headers: Mapping[str, str]  # with lower-case names
    body: bytes


class Response(NamedTuple):
    status: int
    body: str = ""
    media_type: str = "text/plain"


class Host(Protocol):
    async def receive(self, event: Event) -> float:
        """Store it. Acknowledge it only afterwards. Returns the seconds since its first delivery."""

    async def collect(self, event: Event, seconds: float) -> Message | None:
        """For a reply in the HTTP response: what awaits the chat, or None if the event is still in hand."""


class Adapter(ABC, Generic[SettingsT]):
    abilities: ClassVar[Abilities]

    def __init__(self, settings: SettingsT, host: Host) -> None:
        self.settings = settings
        self.host = host

    @abstractmethod
    async def send(self, message: Message) -> str | None:
        """Returns the platform's id for it. An error other than the four above counts as a Retry."""

    @abstractmethod
    async def check(self) -> str:
        """Say whom the credentials belong to, or raise an AskloopError that says what is wrong."""

    async def listen(self) -> None:
        """Poll or hold a socket, in one process of a home. It is called again if it raises."""
        return

    async def webhook(self, request: Request) -> Response:
        """Answer a request to /NAME. Nothing has checked where it came from."""
        return Response(404)

    async def preview(self, message: Message) -> str:
        """Show an unfinished answer. What it returns comes back as the next message's `preview`."""
        return ""

    async def close(self) -> None:
        return

    def size(self, spans: list[Span]) -> int:
        return len(plain(spans))
