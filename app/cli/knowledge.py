"""Commands for KBs, documents and passages."""

import asyncio
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from askloop.cli.shared import (
    Json,
    command,
    fail,
    group,
    note,
    operator,
    print_json,
    print_table,
    progress_bar,
    root,
)

if TYPE_CHECKING:
    from askloop.core import Askloop
    from askloop.kb.ingest import Ingested

kbs = group("Knowledge bases.")
docs = group("Documents. Give one by its name, or by its id as 12 or #12.")
passages = group("Single passages, by the ids that `docs show` lists.")
root.add_typer(kbs, name="kb")
root.add_typer(docs, name="docs")
docs.add_typer(passages, name="passage")

KbName = Annotated[str, typer.Option("--kb", help="The KB to add to.")]


@command(root)
async def ingest(
    app: "Askloop",
    paths: list[Path],
    kb: KbName = "default",
    wait: Annotated[bool, typer.Option(help="Wait for the vectors. Otherwise `serve` fills them in.")] = True,
    json: Json = False,
) -> None:
    """Add files and folders, or bring them up to date."""
    result = await ingest_with_progress(app, paths, kb)
    print_json(result) if json else print(describe(result), flush=True)
    if wait:
        with progress_bar("Embedding (keyword search already works)") as progress:
            await app.settle(progress)
    if result.problems and not (result.added or result.updated or result.unchanged or result.removed):
        raise typer.Exit(1)


async def ingest_with_progress(app: "Askloop", paths: list[Path], kb: str = "default") -> "Ingested":
    with progress_bar("Reading") as progress:
        result = await app.ingest(paths, kb, progress)
    for problem in result.problems:
        note(f"Could not read {problem.file}: {problem.cause}")
    return result


def describe(result: "Ingested") -> str:
    counts = (f"{getattr(result, name)} {name}" for name in ("added", "updated", "unchanged", "removed"))
    return f"Files: {', '.join(counts)}, {len(result.problems)} with problems."


@command(root)
async def read(app: "Askloop", file: Path, json: Json = False) -> None:
    """Show a file's passages. Nothing is stored."""
    from askloop.kb.read.blocks import Unreadable
    from askloop.kb.read.worker import Worker
    from askloop.kb.search.hits import locate

    try:
        with closing(Worker(app.settings.limits)) as worker:
            reading = await asyncio.to_thread(worker.read, file)
    except Unreadable as error:
        fail(f"{file}: {error}")
    if reading.problem:
        (note if reading.documents else fail)(f"{file}: {reading.problem}")
    found = [
        {"document": record or file.name, "location": locate(chunk.place, chunk.heading), "text": chunk.text}
        for record, chunks in reading.documents.items()
        for chunk in chunks
    ]
    print_json(found) if json else print(
        "\n\n".join("--- {document} {location}\n{text}".format(**p) for p in found)
    )


@command(root)
async def reindex(app: "Askloop") -> None:
    """Rebuild the index, and move to the embedding model and index in the settings."""
    with progress_bar("Embedding") as progress:
        await app.knowledge.reindex(progress)
    print("The index is rebuilt.")


@command(kbs, "list")
async def list_kbs(app: "Askloop", json: Json = False) -> None:
    """List the KBs."""
    found = await app.library.kbs()
    rows = ((kb.name, kb.documents, kb.passages, ", ".join(kb.folders)) for kb in found)
    print_json(found) if json else print_table(["NAME", "DOCUMENTS", "PASSAGES", "FOLDERS"], rows)


@command(kbs, "create")
async def create_kb(app: "Askloop", name: str) -> None:
    """Create an empty KB."""
    await app.library.create_kb(name)
    print(f"Created {name}. To search it, give it to an assistant: askloop assistant create NAME --kb {name}")


@command(kbs, "rename")
async def rename_kb(app: "Askloop", name: str, new_name: str) -> None:
    """Rename a KB."""
    await app.library.rename_kb(name, new_name)
    print(f"Renamed {name} to {new_name}.")


@command(kbs, "delete")
async def delete_kb(
    app: "Askloop", name: str, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False
) -> None:
    """Delete a KB, with its documents and what it has learned."""
    if not yes:
        typer.confirm(f"Delete {name}, with its documents and what it has learned?", abort=True, err=True)
    await app.knowledge.delete_kb(name)
    print(f"Deleted {name}.")


@command(kbs)
async def forget(app: "Askloop", folder: Path, kb: str = "default") -> None:
    """Stop syncing a folder, and remove its documents."""
    await app.library.forget_folder(folder, kb)


@command(docs, "list")
async def list_documents(app: "Askloop", kb: str | None = None, json: Json = False) -> None:
    """List the documents."""
    found = await app.library.documents(kb)
    rows = ((d.id, d.kb, d.state, d.passages, d.name, d.path) for d in found)
    print_json(found) if json else print_table(["ID", "KB", "STATE", "PASSAGES", "NAME", "FILE"], rows)


@command(docs)
async def show(app: "Askloop", document: str, json: Json = False) -> None:
    """List a document's passages, and the questions linked to them."""
    found = await app.library.passages(document)
    if json:
        return print_json(found)
    for passage in found:
        print(f"--- {passage.id} {passage.location}" + " (disabled)" * (passage.state != "active"))
        print("".join(f"Link {link.id}: {link.question}\n" for link in passage.links) + f"{passage.body}\n")
    return None


@command(docs)
async def disable(app: "Askloop", document: str) -> None:
    """Keep a document out of searches."""
    await app.library.enable_document(document, False)


@command(docs)
async def enable(app: "Askloop", document: str) -> None:
    """Let a disabled document be found again."""
    await app.library.enable_document(document)


@command(docs)
async def delete(app: "Askloop", document: str) -> None:
    """Delete a document. Ingesting its folder does not bring it back; ingesting its file does."""
    await app.library.delete_document(document)


@command(passages)
async def edit(app: "Askloop", id: int, text: str) -> None:
    """Replace a passage's text, until it changes in its file."""
    await app.library.edit_passage(id, text)


@command(passages, "disable")
async def disable_passage(app: "Askloop", id: int) -> None:
    """Keep a passage out of searches."""
    await app.library.enable_passage(id, False)


@command(passages, "enable")
async def enable_passage(app: "Askloop", id: int) -> None:
    """Let a disabled passage be found again."""
    await app.library.enable_passage(id)


@command(passages, "delete")
async def delete_passage(app: "Askloop", id: int) -> None:
    """Delete a passage."""
    await app.library.delete_passage(id)


@command(passages)
async def link(app: "Askloop", id: int, question: str) -> None:
    """Make a question, and its rewordings, lead to a passage."""
    print(f"Link {await app.review.decisions.link(id, app.knowledge.checked(question), operator())} is made.")


@command(passages)
async def unlink(app: "Askloop", link: int) -> None:
    """Remove a link, by its id."""
    await app.review.decisions.unlink(link)
