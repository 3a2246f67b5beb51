"""What every command shares: opening the home, output, progress and errors."""

import asyncio
import gc
import getpass
import inspect
import logging
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from askloop.core import Askloop

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AssistantName = Annotated[str, typer.Option("--assistant", help="The assistant to use.")]
Handler = Callable[..., Awaitable[None]]


def group(help: str) -> typer.Typer:
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


root = group("Answer questions from a knowledge base, and get better with every wrong answer.")


@root.callback()
def choose_home(
    context: typer.Context,
    home: Annotated[
        Path | None, typer.Option(help="Where settings and data live. Else $ASKLOOP_HOME, else ~/.askloop.")
    ] = None,
) -> None:
    context.obj = home


def command(parent: typer.Typer, name: str | None = None, failure: int = 1) -> Callable[[Handler], Handler]:
    """Register an async function as a command. Its first parameter gets the open `Askloop`."""

    def register(handler: Handler) -> Handler:
        @wraps(handler)
        def run(context: typer.Context, **arguments: Any) -> None:
            run_in_home(context, lambda app: handler(app, **arguments), failure)

        _, *parameters = inspect.signature(handler).parameters.values()
        parameters.insert(
            0, inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
        )
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        parent.command(name)(run)
        return handler

    return register


def run_in_home(
    context: typer.Context, work: Callable[["Askloop"], Awaitable[None]], failure: int = 1
) -> None:
    gc.disable()  # importing makes no garbage, and looking for it would take a fifth of the start-up
    from sqlalchemy.exc import OperationalError

    from askloop.config.errors import AskloopError
    from askloop.config.secrets import Redactor, secrets_in
    from askloop.core import Askloop

    gc.freeze()
    gc.enable()
    redactor = Redactor()
    handler = logging.StreamHandler()
    handler.addFilter(redactor)
    stamped = context.command.name == "serve"
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s" if stamped else "%(message)s", handlers=[handler]
    )
    logging.getLogger("askloop").setLevel(logging.ERROR if context.params.get("cron") else logging.INFO)

    async def main() -> None:
        async with Askloop(context.obj) as app:
            redactor.add(secrets_in(app.settings))
            await work(app)

    try:
        asyncio.run(main())
    except AskloopError as error:
        fail(redactor.redact(str(error)), failure)
    except OperationalError as error:
        fail(f"The database failed: {str(error.orig).strip().splitlines()[0]}.", failure)
    except BrokenPipeError:
        raise
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.", failure)


def fail(message: str, status: int = 1) -> NoReturn:
    note(message)
    raise typer.Exit(status)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def operator() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return "cli"


def print_json(value: object) -> None:
    from pydantic_core import to_json

    print(to_json(value, indent=2).decode())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.cells import cell_len

    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(
                cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
            ).rstrip()
        )


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(label, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
