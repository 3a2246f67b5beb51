"""Vectors in SQL."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import bindparam, text
from sqlmodel import Session, col, select

from askloop.kb.catalog import batches
from askloop.kb.embed.model import Model, Vectors
from askloop.kb.text import digest
from askloop.store.database import Database
from askloop.store.tables import Vector

_INSERT = text("INSERT INTO vector VALUES (:model, :role, :digest, :data) ON CONFLICT DO NOTHING")
_SELECT = select(Vector.digest, Vector.data).filter_by(model=bindparam("model"), role=bindparam("role"))
_SELECT = _SELECT.where(col(Vector.digest).in_(bindparam("digests")))


def unpack(data: Sequence[bytes]) -> Vectors:
    return np.frombuffer(b"".join(data), "<f2").reshape(len(data), -1).astype(np.float32)


def save(session: Session, model: str, role: str, digests: Sequence[str], vectors: Vectors) -> None:
    rows = [
        {"model": model, "role": role, "digest": digest, "data": vector.astype("<f2").tobytes()}
        for digest, vector in zip(digests, vectors, strict=True)
    ]
    session.connection().execute(_INSERT, rows)


def load(session: Session, model: str, role: str, digests: Sequence[str]) -> dict[str, bytes]:
    keys = ({"model": model, "role": role, "digests": batch} for batch in batches(digests))
    return {row.digest: row.data for key in keys for row in session.connection().execute(_SELECT, key)}


def question_vectors(db: Database, model: Model, questions: Sequence[str]) -> Vectors:
    """Most were stored when they were asked. The rest are embedded, and stored."""
    digests = [digest(question) for question in questions]
    with db.read() as session:
        held = load(session, model.name, "question", digests)
    missing = {d: question for d, question in zip(digests, questions, strict=True) if d not in held}
    for batch in batches(list(missing)):
        vectors = model.questions([missing[d] for d in batch])
        with db.write() as session:
            save(session, model.name, "question", batch, vectors)
            held |= load(session, model.name, "question", batch)
    return unpack([held[d] for d in digests])
