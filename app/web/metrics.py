"""Prometheus metrics. They are read from SQL, so every replica reports the same totals."""

from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, ProcessCollector, generate_latest
from sqlalchemy import case, func
from sqlmodel import col, select

from askloop.core import Askloop
from askloop.store.tables import Case, Exchange, Incoming, Outgoing, Vote
from askloop.store.threads import threaded
from askloop.web.guard import App, needs

router = APIRouter(dependencies=needs("moderator"), include_in_schema=False)


def _by(label: Any, value: Any, *conditions: Any) -> Any:
    return select(label, value).where(*conditions).group_by(label)


_OUTCOME, _TRAFFIC = col(Exchange.outcome), col(Exchange.traffic)
GAUGES = {
    "exchanges": ("Stored exchanges.", _by(_OUTCOME, func.count(), _TRAFFIC)),
    "exchange_seconds": ("Time spent on them.", _by(_OUTCOME, func.sum(Exchange.seconds), _TRAFFIC)),
    "exchange_tokens": (
        "Tokens spent on them.",
        _by(_OUTCOME, func.sum(Exchange.tokens_in + Exchange.tokens_out), _TRAFFIC),
    ),
    "votes": (
        "Standing votes.",
        _by(case((col(Vote.good), "good"), else_="bad").label("verdict"), func.count()),
    ),
    "cases": ("Badcases.", _by(Case.status, func.count())),
    "events_waiting": (
        "Chat events not yet handled.",
        _by(Incoming.platform, func.count(), ~col(Incoming.done)),
    ),
    "messages": (
        "Chat messages not delivered.",
        _by(Outgoing.status, func.count(), Outgoing.status != "sent"),
    ),
}


@router.get("/metrics")
async def metrics(app: App) -> Response:
    return Response(await _gather(app, await app.knowledge.backlog.size()), media_type=CONTENT_TYPE_LATEST)


@threaded
def _gather(app: Askloop, backlog: int) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Gauge("askloop_passages_waiting", "Passages that lack a vector.", registry=registry).set(backlog)
    with app.db.read() as session:
        for name, (meaning, query) in GAUGES.items():
            gauge = Gauge(f"askloop_{name}", meaning, [query.selected_columns[0].name], registry=registry)
            for label, value in session.exec(query):
                gauge.labels(label).set(value)
    return generate_latest(registry)
