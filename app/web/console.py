"""The console's pages. They only read: each button calls the REST API."""

import asyncio
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from askloop.audit.pages import sections
from askloop.audit.plot import plot
from askloop.audit.report import Summary
from askloop.kb.assistants import Options
from askloop.web.guard import App, Caller, needs
from askloop.web.pages import language_of, page, translate
from askloop.web.replies import Id

PAGE = 25

Page = Annotated[int, Query(alias="page", ge=1, le=10**6)]

askers, moderators, admins = ROUTERS = [
    APIRouter(include_in_schema=False, dependencies=needs(role)) for role in ("asker", "moderator", "admin")
]


def _window(number: int) -> tuple[int, int]:
    """A limit and an offset. The extra row shows whether there is a next page."""
    return PAGE + 1, (number - 1) * PAGE


def _trend(request: Request, runs: list[Summary]) -> str:
    bank, checks = (translate(language_of(request), name) for name in ("Bank", "Regression checks"))
    return plot(
        [str(run.date) for run in runs], {bank: [r.bank for r in runs], checks: [r.regressions for r in runs]}
    )


@askers.get("/console.js")
async def script() -> Response:
    return FileResponse(Path(__file__).with_name("console.js"), media_type="text/javascript")


@askers.get("/")
async def overview(request: Request, app: App, user: Caller) -> Response:
    if not user.may_act_as("moderator"):
        return RedirectResponse("/chat", 303)
    stats = await app.stats(30)
    answered, good = (translate(language_of(request), name) for name in ("Answer rate", "Good rate"))
    rates = {answered: [day.answer_rate for day in stats.days], good: [day.good_rate for day in stats.days]}
    return page(
        request,
        "overview",
        stats=stats,
        rates=plot([str(day.date) for day in stats.days], dict(rates)),
        trend=_trend(request, await app.auditor.trend()),
        gaps=await app.cases("gap", 10),
    )


@askers.get("/chat")
async def chat(request: Request, app: App, assistant: str = "default") -> Response:
    return page(
        request, "chat", assistant=await app.assistants.get(assistant), assistants=await app.assistants.all()
    )


@moderators.get("/review")
async def review(
    request: Request, app: App, status: str = "pending", case: int | None = None, number: Page = 1
) -> Response:
    cases = await app.review.cases.list(status, *_window(number))
    shown = case or (cases[0].id if cases else None)
    return page(
        request,
        "review",
        status=status,
        cases=cases,
        number=number,
        size=PAGE,
        case=await app.review.cases.get(shown) if shown else None,
    )


@moderators.get("/knowledge")
async def knowledge(
    request: Request, app: App, kb: str | None = None, q: str = "", number: Page = 1
) -> Response:
    kbs = await app.library.kbs()
    chosen = next((known for known in kbs if known.name == kb), kbs[0] if kbs else None)
    return page(
        request,
        "knowledge",
        kbs=kbs,
        kb=chosen,
        q=q,
        documents=await app.library.documents(chosen.name, q, *_window(number)) if chosen else [],
        number=number,
        size=PAGE,
        problems=await app.library.problems(),
        backlog=await app.knowledge.backlog.size(),
        curated=await app.cases("curated", 5),
        synonyms=await asyncio.to_thread(app.knowledge.synonyms.text),
    )


@moderators.get("/knowledge/{id}")
async def document(request: Request, app: App, id: Id, number: Page = 1) -> Response:
    passages = await app.library.passages(id, *_window(number))
    return page(
        request,
        "document",
        document=await app.library.document(id),
        passages=passages,
        number=number,
        size=PAGE,
    )


@moderators.get("/hits")
async def hit_test(request: Request, app: App, q: str = "", assistant: str = "default") -> Response:
    found = await app.knowledge.retriever.find(app.knowledge.checked(q), assistant) if q.strip() else None
    return page(request, "hits", q=q, found=found, assistant=assistant, assistants=await app.assistants.all())


@admins.get("/assistants")
async def assistants(request: Request, app: App, assistant: str = "default") -> Response:
    return page(
        request,
        "assistants",
        assistant=await app.assistants.get(assistant),
        assistants=await app.assistants.all(),
        kbs=await app.library.kbs(),
        fields=Options.model_json_schema()["properties"],
    )


@moderators.get("/history")
async def history(
    request: Request, app: App, vote: Literal["", "good", "bad", "none"] = "", number: Page = 1
) -> Response:
    exchanges = await app.review.exchanges.history(vote, *_window(number))
    return page(request, "history", vote=vote, exchanges=exchanges, number=number, size=PAGE)


@moderators.get("/history/{id}")
async def exchange(request: Request, app: App, id: Id) -> Response:
    return page(request, "exchange", exchange=await app.review.exchanges.get(id))


@moderators.get("/audits")
async def audits(request: Request, app: App, run: int | None = None) -> Response:
    runs = await app.auditor.trend()
    run = run or (runs[-1].id if runs else None)
    report = await app.auditor.get(run) if run else None
    details = sections(report) if report else []
    return page(
        request,
        "audits",
        runs=runs[::-1],
        run=run,
        report=report,
        sections=details,
        trend=_trend(request, runs),
    )
