"""What a search finds."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlmodel import select

from askloop.config.language import say
from askloop.kb.catalog import SEARCHABLE
from askloop.kb.read.split import passage_text
from askloop.store.database import Database
from askloop.store.statements import Among, Row, Statement
from askloop.store.tables import Document, Passage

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


_PASSAGES = Statement(
    select(Passage, Document.name, Document.kb_id)
    .join(Document)
    .where(Among.of(Passage.id, "ids"), SEARCHABLE)
)


def load_hits(db: Database, ids: Collection[int]) -> dict[int, Hit]:
    """Those of the passages that can still be searched."""
    return {row.id: _hit(row) for row in (_PASSAGES.run(db.engine, ids=list(ids)) if ids else ())}


def _hit(row: Row) -> Hit:
    text, location = passage_text(row.heading, row.body), locate(row.place, row.heading)
    ids = row.id, row.document_id, row.kb_id
    return Hit(row.name, text, location, *ids, row.heading, row.place, row.quote, row.digest, row.position)
