"""Plain REST for search, knowledge, review and audits. The console's buttons call it too."""

import asyncio
import re
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Response, UploadFile

from askloop.config.errors import AskloopError
from askloop.kb.text import clean
from askloop.web.guard import App, Caller, needs
from askloop.web.replies import Envelope, Id, Limit, Offset, Text, ok

Field = Annotated[Text, Body(embed=True)]
OptionalField = Annotated[Text | None, Body(embed=True)]
Switch = Annotated[bool, Body(embed=True)]


def _router(role: str) -> APIRouter:
    return APIRouter(
        prefix="/api", tags=[role], dependencies=needs(role), responses={"default": {"model": Envelope}}
    )


askers, moderators, admins = ROUTERS = _router("asker"), _router("moderator"), _router("admin")


@askers.get("/search")
async def search(app: App, q: str, assistant: str = "default", limit: Limit = 6) -> Response:
    return ok(await app.search(q, limit, assistant))


@moderators.get("/kbs")
async def list_kbs(app: App) -> Response:
    return ok(await app.library.kbs())


@admins.post("/kbs")
async def create_kb(app: App, name: Field) -> Response:
    await app.library.create_kb(name)
    return ok()


@admins.patch("/kbs/{kb}")
async def rename_kb(app: App, kb: str, name: Field) -> Response:
    await app.library.rename_kb(kb, name)
    return ok()


@admins.delete("/kbs/{kb}")
async def delete_kb(app: App, kb: str) -> Response:
    await app.knowledge.delete_kb(kb)
    return ok()


@moderators.post("/kbs/{kb}/documents")
async def upload(app: App, kb: str, file: UploadFile) -> Response:
    """A file of the same name is replaced. The name is a label, never a path."""
    result = await app.knowledge.upload(file.file, file.filename or "", kb)
    if not (result.added or result.updated or result.unchanged):
        raise AskloopError("; ".join(f"{problem.file}: {problem.cause}" for problem in result.problems))
    return ok(result)


@moderators.get("/documents")
async def list_documents(
    app: App, kb: str | None = None, q: str = "", limit: Limit = 100, offset: Offset = 0
) -> Response:
    return ok(await app.library.documents(kb, q, limit, offset))


@moderators.patch("/documents/{id}")
async def enable_document(app: App, id: Id, enabled: Switch) -> Response:
    await app.library.enable_document(id, enabled)
    return ok()


@moderators.delete("/documents/{id}")
async def delete_document(app: App, id: Id) -> Response:
    await app.library.delete_document(id)
    return ok()


@moderators.get("/documents/{id}/passages")
async def list_passages(app: App, id: Id, limit: Limit = 100, offset: Offset = 0) -> Response:
    return ok(await app.library.passages(id, limit, offset))


@moderators.patch("/passages/{id}")
async def edit_passage(
    app: App, id: Id, body: OptionalField = None, enabled: Annotated[bool | None, Body()] = None
) -> Response:
    if body is not None:
        await app.library.edit_passage(id, body)
        app.knowledge.backlog.start()
    if enabled is not None:
        await app.library.enable_passage(id, enabled)
    return ok()


@moderators.delete("/passages/{id}")
async def delete_passage(app: App, id: Id) -> Response:
    await app.library.delete_passage(id)
    return ok()


@moderators.post("/passages/{id}/links")
async def link(app: App, user: Caller, id: Id, question: Field) -> Response:
    return ok({"id": await app.review.decisions.link(id, app.knowledge.checked(question), user.asker)})


@moderators.delete("/links/{id}")
async def unlink(app: App, id: Id) -> Response:
    await app.review.decisions.unlink(id)
    return ok()


@moderators.put("/synonyms")
async def save_synonyms(app: App, text: Field) -> Response:
    """`text` is the whole of synonyms.json."""
    await asyncio.to_thread(app.knowledge.synonyms.save, text)
    return ok()


@moderators.get("/cases")
async def list_cases(app: App, status: str = "pending", limit: Limit = 100, offset: Offset = 0) -> Response:
    return ok(await app.review.cases.list(status, limit, offset))


@moderators.post("/cases/auto")
async def confirm_gaps(app: App, user: Caller) -> Response:
    return ok([{"id": id} for id in await app.review.decisions.auto(user.asker)])


@moderators.get("/cases/{id}")
async def read_case(app: App, id: Id) -> Response:
    return ok(await app.review.cases.get(id))


@moderators.post("/cases/{id}/approve")
async def approve(
    app: App,
    user: Caller,
    id: Id,
    answer: OptionalField = None,
    document: OptionalField = None,
    passage: Annotated[int | None, Body()] = None,
    synonyms: Annotated[list[Text] | None, Body()] = None,
) -> Response:
    """With no fix, the case becomes a confirmed gap."""
    return ok(
        await app.approve(
            id, user.asker, answer=answer, document=document, passage=passage, synonyms=synonyms or ()
        )
    )


@moderators.post("/cases/{id}/reject")
async def reject(app: App, user: Caller, id: Id) -> Response:
    return ok(await app.reject(id, user.asker))


@moderators.post("/cases/{id}/undo")
async def undo(app: App, user: Caller, id: Id) -> Response:
    return ok(await app.undo(id, user.asker))


@moderators.get("/audits")
async def list_audits(app: App) -> Response:
    return ok(await app.auditor.trend())


@moderators.post("/audits")
async def run_audit(app: App, everything: Switch = False) -> Response:
    return ok(await app.audit(everything))


@moderators.get("/audits/{id}")
async def read_audit(app: App, id: Id) -> Response:
    return ok(await app.auditor.get(id))


@moderators.get("/stats")
async def stats(app: App, days: int = 14) -> Response:
    return ok(await app.stats(days))


@admins.get("/assistants")
async def list_assistants(app: App) -> Response:
    return ok([{"id": assistant.id, **assistant.flat()} for assistant in await app.assistants.all()])


@admins.post("/assistants")
async def create_assistant(
    app: App, name: Field, kbs: Annotated[list[Text] | None, Body()] = None
) -> Response:
    return ok((await app.assistants.create(name, kbs or [])).flat())


@admins.patch("/assistants/{name}")
async def update_assistant(
    app: App,
    name: str,
    kbs: Annotated[list[Text] | None, Body()] = None,
    options: Annotated[dict[str, Any] | None, Body()] = None,
) -> Response:
    """An option set to null returns to its default."""
    options = {
        key: clean(value) if isinstance(value, str) else value for key, value in (options or {}).items()
    }
    reranker = options.get("reranker")
    if reranker not in (None, (await app.assistants.get(name)).options.reranker) and not _is_on_hub(
        str(reranker)
    ):
        raise AskloopError(
            "Over HTTP, a reranker is a model's name on the hub. A folder needs the command line."
        )
    return ok((await app.assistants.update(name, kbs, options)).flat())


@admins.delete("/assistants/{name}")
async def delete_assistant(app: App, name: str) -> Response:
    await app.assistants.delete(name)
    return ok()


def _is_on_hub(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", name)) and not Path(name).exists()
