"""Finds the passage of one document that best fits a question, from SQL alone."""

import numpy as np
from sqlalchemy import Connection
from sqlmodel import col, select

from askloop.kb import catalog
from askloop.kb.embed.model import Model, Vectors
from askloop.kb.embed.stored import unpack
from askloop.kb.terms import terms
from askloop.store.tables import Document, Passage, Vector


def best_passage(
    connection: Connection,
    model: Model,
    question: str,
    vector: Vectors,
    document_id: int,
    heading: str | None,
) -> int | None:
    query = (
        select(Passage.id, Passage.heading, Passage.body, Vector.data)
        .join(Document)
        .outerjoin(Vector, catalog.vector_of_passage(model.name))
        .where(Passage.document_id == document_id, catalog.SEARCHABLE)
        .order_by(col(Passage.position))
    )
    rows = connection.execute(query if heading is None else query.where(Passage.heading == heading)).all()
    if len(rows) < 2:
        return rows[0].id if rows else None
    scores = np.zeros(len(rows), np.float32)
    nearest = list(range(len(rows)))
    if all(row.data for row in rows):
        scores = model.closeness(unpack([row.data for row in rows]) @ vector)
        nearest = np.argsort(-scores)[:50].tolist()
    wanted = set(terms(question))

    def fit(i: int) -> float:
        shared = wanted.intersection(terms(f"{rows[i].heading}\n{rows[i].body}"))
        return float(scores[i]) + 0.4 * len(shared) / max(len(wanted), 1)

    return int(rows[max(nearest, key=fit)].id)
