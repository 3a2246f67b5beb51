"""Commands for the badcase queue."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from askloop.cli.shared import Json, command, group, operator, print_json, print_table, root

if TYPE_CHECKING:
    from askloop.core import Askloop

review = group("The badcase queue.")
root.add_typer(review, name="review")

Folder = Annotated[Path | None, typer.Argument(help="Else the home's audit_reports.")]


def _say(key: str, **values: object) -> None:
    from askloop.config.language import say

    print(say("en", key, **values))


@command(review, "list")
async def list_cases(
    app: "Askloop",
    status: Annotated[
        str, typer.Option(help="pending, approved, rejected, closed, gap, curated or all.")
    ] = "pending",
    json: Json = False,
) -> None:
    """List cases, those that hurt the most people first."""
    from askloop.kb.text import shorten

    cases = await app.cases(status)
    rows = ((c.id, c.status, c.kind, c.people, c.cause, shorten(c.question, 80)) for c in cases)
    print_json(cases) if json else print_table(["ID", "STATUS", "KIND", "PEOPLE", "CAUSE", "QUESTION"], rows)


@command(review)
async def gaps(app: "Askloop", json: Json = False) -> None:
    """List the confirmed gaps: what to write next."""
    await list_cases(app, "gap", json)


@command(review)
async def show(app: "Askloop", id: int, json: Json = False) -> None:
    """Show a case, with its candidate passages."""
    from askloop.bots.views import case_details

    case = await app.review.cases.get(id)
    print_json(case) if json else print(case_details(case, "en", with_ids=True).text)


@command(review)
async def approve(
    app: "Askloop",
    id: int,
    answer: Annotated[str | None, typer.Option(help="The answer to give, as written.")] = None,
    document: Annotated[str | None, typer.Option(help="The document that answers, by name or id.")] = None,
    passage: Annotated[int | None, typer.Option(help="The passage that answers, by id.")] = None,
    synonym: Annotated[
        str | None, typer.Option(metavar="WORD=WORD", help="Words that mean the same.")
    ] = None,
) -> None:
    """Approve a case with a fix or, with none, as a confirmed gap."""
    synonyms = synonym.split("=") if synonym else []
    case = await app.approve(
        id, operator(), answer=answer, document=document, passage=passage, synonyms=synonyms
    )
    _say("approved_fix" if case.fix else "approved_gap", id=id)


@command(review)
async def reject(app: "Askloop", id: int) -> None:
    """Reject a case."""
    await app.reject(id, operator())
    _say("rejected", id=id)


@command(review)
async def undo(app: "Askloop", id: int) -> None:
    """Take back a decision, and its fix."""
    await app.undo(id, operator())
    _say("undone", id=id)


@command(review)
async def auto(app: "Askloop") -> None:
    """Confirm as gaps the cases with no passage, or a confidence under 0.3."""
    ids = await app.review.decisions.auto(operator())
    _say("auto" if ids else "auto_none", ids=", ".join(map(str, ids)))


@command(review)
async def export(app: "Askloop", folder: Folder = None) -> None:
    """Write the three queues as JSON Lines, and all votes as CSV."""
    print(*await app.review.files.export(folder), sep="\n")


@command(review, "import")
async def import_edits(app: "Askloop", folder: Folder = None) -> None:
    """Apply the edits made to exported queues: all of them, or none."""
    print(f"Cases changed: {await app.review.files.apply(operator(), folder)}.")
