"""What a search finds."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, text

from askloop.config.language import say
from askloop.kb.read.split import passage_text

LONGEST_TOPIC = 12  # passages


@dataclass(slots=True)
class Hit:
    document: str
    text: str
    location: str  # page, slide, sheet or line, and heading
    id: int  # of the passage
    document_id: int
    kb_id: int
    heading: str
    place: str
    quote: str  # set for table rows and FAQ entries
    digest: str
    position: int
    score: float = 0
    # The parts of the score.
    vector: float = 0
    keyword: float = 0
    feedback: float = 0
    rerank: float = 0
    cited: bool = False

    @property
    def body(self) -> str:
        return self.text.removeprefix(f"{self.heading}\n")

    @property
    def topic(self) -> tuple[object, ...]:
        """Shared by the passages of one section. Feedback acts on topics, and confidence compares them."""
        if self.quote:
            return (self.id,)
        place = "" if self.heading and self.place.startswith("line") else self.place
        return self.document_id, self.heading, place, self.position // LONGEST_TOPIC

    def citation(self, language: str) -> str:
        return " · ".join(filter(None, [self.document, locate(self.place, self.heading, language)]))


def locate(place: str, heading: str, language: str = "en") -> str:
    unit, _, number = place.partition(" ")
    if heading and unit == "line":
        return heading
    return " · ".join(filter(None, [place and say(language, f"place_{unit}", number=number), heading]))


# Plain SQL: this runs in every search.
_PASSAGES = text(
    """
    SELECT p.id, p.document_id, d.kb_id, p.heading, p.place, p.quote, p.digest, p.position, d.name, p.body
    FROM passage p JOIN document d ON d.id = p.document_id
    WHERE p.id IN :ids AND p.state = 'active' AND d.state = 'active'
    """
).bindparams(bindparam("ids", expanding=True))


def load_hits(connection: Connection, ids: Collection[int]) -> dict[int, Hit]:
    """Those of the passages that can still be searched."""
    rows: Any = connection.execute(_PASSAGES, {"ids": list(ids)}) if ids else ()
    return {
        row[0]: Hit(row[8], passage_text(row[3], row[9]), locate(row[4], row[3]), *row[:8]) for row in rows
    }
