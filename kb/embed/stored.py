"""Vectors in SQL."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import bindparam, text
from sqlmodel import Session, select

from askloop.kb.catalog import batches
from askloop.kb.embed.model import Model, Vectors
from askloop.kb.text import digest
from askloop.store.database import Database
from askloop.store.statements import Among, Statement, insert_row
from askloop.store.tables import Vector

_INSERT = text("INSERT INTO vector VALUES (:model, :role, :digest, :data) ON CONFLICT DO NOTHING")
_SELECT = Statement(
    select(Vector.digest, Vector.data)
    .filter_by(model=bindparam("model"), role=bindparam("role"))
    .where(Among.of(Vector.digest, "digests"))
)


def _pack(vector: Vectors) -> bytes:
    return vector.astype("<f2").tobytes()


def unpack(data: Sequence[bytes]) -> Vectors:
    return np.frombuffer(b"".join(data), "<f2").reshape(len(data), -1).astype(np.float32)


def save(session: Session, model: str, role: str, digests: Sequence[str], vectors: Vectors) -> None:
    rows = [
        {"model": model, "role": role, "digest": digest, "data": _pack(vector)}
        for digest, vector in zip(digests, vectors, strict=True)
    ]
    session.connection().execute(_INSERT, rows)


def save_question(session: Session, model: str, question: str, vector: Vectors) -> None:
    insert_row(session, Vector, model=model, role="question", digest=digest(question), data=_pack(vector))


def load(session: Session, model: str, role: str, digests: Sequence[str]) -> dict[str, bytes]:
    return dict(_SELECT.run(session, model=model, role=role, digests=list(digests)))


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
