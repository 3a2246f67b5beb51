"""Commands for the audit and the figures."""

from typing import TYPE_CHECKING, Annotated

import typer

from askloop.cli.shared import Json, command, fail, note, print_json, print_table, root, run_in_home

if TYPE_CHECKING:
    from askloop.core import Askloop

audit = typer.Typer(rich_markup_mode=None)
root.add_typer(audit, name="audit")


@audit.callback(invoke_without_command=True)
def run_audit(
    context: typer.Context,
    everything: Annotated[bool, typer.Option("--all", help="Check every full answer, not a sample.")] = False,
    cron: Annotated[
        bool, typer.Option("--cron", help="Be quiet on success, and exit 1 below the pass rate.")
    ] = False,
    json: Json = False,
) -> None:
    """Check the question bank and every fix, and file what fails. Exits 2 if it could not run."""

    async def work(app: "Askloop") -> None:
        from askloop.audit import pages

        report = await app.audit(everything)
        if json:
            print_json(report)
        elif report.status != "outage" and not (cron and report.status == "passed"):
            print(pages.markdown(report))
            note(f"Reports: {app.home.reports / report.name}.json, .md and .html")
        if report.status == "outage":
            fail(pages.summary(report), 2)
        if cron and report.status == "failed":
            raise typer.Exit(1)

    if not context.invoked_subcommand:
        run_in_home(context, work, failure=2)


@command(audit)
async def suggest(app: "Askloop", limit: Annotated[int, typer.Option(min=1)] = 20) -> None:
    """Print draft entries for the bank, as JSON Lines. The audit skips them until "draft" is removed."""
    from askloop.audit.bank import find_bank
    from askloop.audit.suggest import suggest

    drafts = await suggest(
        app.db, app.knowledge, find_bank(app.home.questions, app.settings.audit.bank), limit
    )
    for draft in drafts:
        print(draft.model_dump_json(exclude_defaults=True))
    if not drafts:
        note("No drafts. They come from answers voted good and, with a language model, from documents.")


@command(root)
async def stats(app: "Askloop", days: int = 14, json: Json = False) -> None:
    """Questions, answer and vote rates, tokens and the queue, by day in UTC."""
    from askloop.bots.views import stats_text

    figures = await app.stats(days)
    if json:
        return print_json(figures)
    rows = (
        [
            day.date,
            day.questions,
            *("-" if r is None else f"{r:.0%}" for r in (day.answer_rate, day.good_rate, day.bad_rate)),
            day.tokens_in + day.tokens_out,
        ]
        for day in figures.days
    )
    print_table(["DAY", "QUESTIONS", "ANSWERED", "GOOD", "BAD", "TOKENS"], rows)
    return print(f"\n{stats_text(figures, 'en')}")
