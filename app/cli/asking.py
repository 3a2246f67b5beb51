"""Commands that ask."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

import typer

from askloop.cli.knowledge import describe, ingest_with_progress
from askloop.cli.shared import AssistantName, Json, command, note, operator, print_json, print_table, root

if TYPE_CHECKING:
    from askloop.bots.terminal import Terminal
    from askloop.core import Askloop

Explain = Annotated[bool, typer.Option("--explain", help="Show how it came about.")]
PARTS = ("score", "vector", "keyword", "feedback", "rerank")


@command(root)
async def search(
    app: "Askloop",
    text: str,
    limit: int = 6,
    assistant: AssistantName = "default",
    explain: Explain = False,
    json: Json = False,
) -> None:
    """List the passages that best match."""
    hits = await app.search(text, limit, assistant)
    if json:
        return print_json(hits)
    for hit in hits:
        shares = "  (" + ", ".join(f"{part} {getattr(hit, part):+.2f}" for part in PARTS[1:]) + ")"
        print(f"{hit.score:.2f}  {hit.citation('en')}{shares * explain}\n{indent(hit.body, '      ')}\n")
    return None if hits else note("Nothing found. `askloop ingest PATH` adds documents.")


@command(root)
async def ask(
    app: "Askloop",
    text: str,
    assistant: AssistantName = "default",
    chat: Annotated[str | None, typer.Option(help="Name a chat, to ask follow-ups in it.")] = None,
    explain: Explain = False,
    json: Json = False,
) -> None:
    """Answer one question."""
    answer = await app.ask(text, operator(), chat and f"cli:{chat}", assistant)
    if json:
        return print_json(answer)
    print(answer.text)
    if explain:
        print(f"\n{answer.outcome}, confidence {answer.confidence:.2f}, {answer.seconds:.2f} s")
        for step in answer.steps:
            _print_step(step)
    return None


def _print_step(step: dict[str, Any]) -> None:
    print(f"\n== {step['step']} ({step['ms']} ms)")
    for name, value in step.items():
        if name == "passages":
            print_table(
                [*map(str.upper, PARTS), "SOURCE"],
                ([*(p[part] for part in PARTS), p["source"]] for p in value),
            )
        elif name not in ("step", "ms"):
            print(f"{name}: {indent(str(value), '    ').strip()}")


@command(root)
async def diagnose(
    app: "Askloop",
    log: Path,
    assistant: AssistantName = "default",
    limit: Annotated[int, typer.Option(min=1, help="How many groups to look up.")] = 10,
    json: Json = False,
) -> None:
    """Group a log's errors and warnings, and look each up in the log and the KB."""
    from askloop.kb.diagnose import diagnose
    from askloop.kb.text import shorten

    findings, total = await diagnose(app.knowledge, log, app.settings.limits, assistant, limit)
    if json:
        return print_json(findings)
    for finding in findings:
        print(f"{finding.level.upper()} × {finding.count}: {finding.message}")
        print(
            f"  Lines: {', '.join(map(str, finding.lines))}\n" + indent("\n".join(finding.evidence), "  | ")
        )
        for hit in finding.sources:
            print(f"  KB: {hit.citation('en')}: {shorten(hit.quote or hit.body, 300)}")
        print(indent(finding.diagnosis or ("" if finding.sources else "The KB has nothing on this."), "  "))
    return print(f"{len(findings)} of {total} groups." if total else "No errors or warnings.")


@command(root)
async def chat(
    app: "Askloop", ingest: Annotated[list[Path] | None, typer.Option(help="Ingest this first.")] = None
) -> None:
    """Chat in the terminal, as asker and moderator. Bots that poll or hold a socket are live meanwhile."""
    from askloop.bots.terminal import Terminal
    from askloop.service import Service

    if ingest:
        note(describe(await ingest_with_progress(app, ingest)))
    await app.knowledge.warm_up()
    if waiting := await app.knowledge.backlog.size():
        note(f"Keyword search works now. Vectors for {waiting} passages are filling in behind it.")
        app.knowledge.backlog.start()
    interactive = sys.stdin.isatty()
    service = Service(app)
    terminal = Terminal(app.db, app.review, service.conversation)
    async with service.bots():
        if interactive:
            note('Ask a question, then say "good" or "bad". /help lists the commands, and Ctrl-D leaves.')
        async for line in _lines("\n> " if interactive else ""):
            if line.strip() in ("/quit", "/exit"):
                break
            if line.strip():
                print(
                    "\n\n".join(await _converse(terminal, line)),
                    end="\n" if interactive else "\n\n",
                    flush=True,
                )


async def _converse(terminal: "Terminal", line: str) -> list[str]:
    """While a model writes, its text shows, and then gives way to the whole answer."""
    from rich.live import Live
    from rich.text import Text

    if not sys.stdout.isatty():
        return await terminal.say(line)
    with Live(transient=True) as live:
        return await terminal.say(line, lambda text: live.update(Text(text)))


async def _lines(prompt: str) -> AsyncIterator[str]:
    """Read in a daemon thread, so that the bots keep running and Ctrl-C need not wait for a line."""
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` editing and history)
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str | None] = asyncio.Queue()

    def read() -> None:
        line = None
        with suppress(EOFError, UnicodeDecodeError):
            line = input(prompt)
        loop.call_soon_threadsafe(lines.put_nowait, line)

    while True:
        threading.Thread(target=read, daemon=True).start()
        if (line := await lines.get()) is None:
            return
        yield line
