"""Drafts bank entries from answers that people liked, and from documents that no question covers."""

from pathlib import Path

from sqlalchemy import case, func
from sqlmodel import col, select

from askloop.audit.bank import Entry, read_bank
from askloop.audit.checks import holds
from askloop.kb import catalog
from askloop.kb.knowledge import Knowledge
from askloop.kb.llm.base import PROMPTS, Prompt
from askloop.kb.read.split import passage_text
from askloop.kb.text import fold
from askloop.store.database import Database
from askloop.store.tables import Assistant, Document, Exchange, Passage, Vote
from askloop.store.threads import threaded


async def suggest(db: Database, knowledge: Knowledge, bank: Path | None, limit: int) -> list[Entry]:
    known, drafts = await _from_votes(db, bank, limit)
    if not knowledge.llm.service:
        return drafts
    covered = {entry.document for entry in (*known, *drafts)}
    for name, assistant, text in await _uncovered(db, covered, limit - len(drafts)):
        reply, _ = await knowledge.llm.complete(Prompt(PROMPTS["suggest"], "", [(name, text)], "{data}"))
        question, _, phrases = reply.text.partition("\n")
        entry = Entry.model_validate({"question": question, "keywords": phrases})
        keywords = [keyword for keyword in entry.keywords if holds(text, keyword)]
        tags = ["model-written"]
        drafts.append(
            Entry(
                question=question,
                assistant=assistant,
                document=name,
                keywords=keywords,
                tags=tags,
                draft=True,
            )
        )
    return drafts


@threaded
def _from_votes(db: Database, bank: Path | None, limit: int) -> tuple[list[Entry], list[Entry]]:
    known = read_bank(bank)[0] if bank else []
    seen = {fold(entry.question) for entry in known}
    drafts: list[Entry] = []
    liked = (
        select(Vote.exchange_id)
        .group_by(col(Vote.exchange_id))
        .having(func.min(case((col(Vote.good), 1), else_=0)) == 1)
    )
    query = (
        select(Exchange, Assistant.name)
        .join(Assistant)
        .where(col(Exchange.id).in_(liked), Exchange.outcome == "answered")
    )
    with db.read() as session:
        for exchange, assistant in session.exec(query.order_by(col(Exchange.id).desc()).limit(50 * limit)):
            if len(drafts) < limit and fold(exchange.resolved) not in seen:
                seen.add(fold(exchange.resolved))
                document = next(source["document"] for source in exchange.sources if source["cited"])
                entry = Entry(
                    question=exchange.resolved,
                    assistant=assistant,
                    document=document,
                    reference=exchange.body,
                )
                drafts.append(entry.model_copy(update={"tags": ["well-voted"], "draft": True}))
    return known, drafts


@threaded
def _uncovered(db: Database, covered: set[str], limit: int) -> list[tuple[str, str, str]]:
    """For each document: its name, an assistant that reaches it, and its longest passage."""
    found: list[tuple[str, str, str]] = []
    with db.read() as session:
        assistants = session.exec(
            select(Assistant).filter_by(deleted=False).order_by(col(Assistant.id).desc())
        )
        reach = {kb_id: assistant.name for assistant in assistants for kb_id in assistant.kbs}
        for document in session.exec(
            select(Document).where(col(Document.kb_id).in_(reach)).order_by(Document.name)
        ).all():
            if len(found) >= limit:
                break
            passages = select(Passage).join(Document).where(Document.id == document.id, catalog.SEARCHABLE)
            if document.name not in covered and (
                best := session.exec(passages.order_by(func.length(Passage.body).desc())).first()
            ):
                found.append(
                    (document.name, reach[document.kb_id], passage_text(best.heading, best.body)[:4000])
                )
    return found
