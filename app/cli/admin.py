"""Commands that set up, run and look after a home."""

import asyncio
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from askloop.cli.knowledge import describe, ingest_with_progress
from askloop.cli.shared import Json, command, fail, group, note, print_json, print_table, root

if TYPE_CHECKING:
    from askloop.core import Askloop

PACKAGE = Path(__file__).parents[1]

assistants = group("Assistants: named sets of KBs, prompts and thresholds.")
users = group("Accounts for the console and the API.")
root.add_typer(assistants, name="assistant")
root.add_typer(users, name="user")

Kbs = Annotated[list[str] | None, typer.Option("--kb", help="A KB that it searches. Repeat it for several.")]


@command(root)
async def init(
    app: "Askloop",
    sample: Annotated[bool, typer.Option("--sample", help="Add a sample KB and bank.")] = False,
) -> None:
    """Create a home, with a settings file to fill in."""
    home = app.home
    if not home.settings.exists():
        home.settings.touch(mode=0o600)
        shutil.copyfile(PACKAGE / "askloop.toml", home.settings)
    print(f"Settings: {home.settings}")
    if sample:
        if not (home.path / "sample").exists():
            shutil.copytree(PACKAGE / "sample/docs", home.path / "sample")
        if not home.questions.exists():
            shutil.copyfile(PACKAGE / "sample/questions.jsonl", home.questions)
        print(f"Sample KB. {describe(await ingest_with_progress(app, [home.path / 'sample']))}")
        print('Try "How do I reset the encoder?", "ALM-1017" or "机械臂怎么校准零点？".')


@command(root)
async def serve(app: "Askloop") -> None:
    """Run the bots, the API and console, folder syncs and the daily audit."""
    from askloop.service import Service

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # on Windows
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await Service(app).serve(stop)


@command(root)
async def doctor(app: "Askloop", json: Json = False) -> None:
    """Check the records, models, index and each platform's credentials."""
    from askloop.doctor import examine

    checks = await examine(app)
    rows = (("ok" if check.ok else "FAILED", check.part, check.detail) for check in checks)
    print_json(checks) if json else print_table(["", "PART", "DETAIL"], rows)
    if not all(check.ok for check in checks):
        raise typer.Exit(1)


@command(root)
async def backup(app: "Askloop", file: Path) -> None:
    """Write the whole home to one file. Safe while serving."""
    from askloop.backup import backup

    await backup(app.db, app.home, file, app.settings.audit.bank)
    print(f"Wrote {file}.")


@command(root)
async def restore(app: "Askloop", file: Path) -> None:
    """Fill a new home from a backup, whichever database either uses."""
    from askloop.backup import restore

    for path in await restore(app.db, app.home, file):
        note(f"Set aside, for you to compare: {path}")
    await app.knowledge.update_indexes()
    print(f"Restored into {app.home.path}.")


@command(assistants, "list")
async def list_assistants(app: "Askloop", json: Json = False) -> None:
    """List the assistants."""
    found = await app.assistants.all()
    rows = ((assistant.name, ", ".join(assistant.kbs.values())) for assistant in found)
    print_json([assistant.flat() for assistant in found]) if json else print_table(["NAME", "KBS"], rows)


@command(assistants)
async def show(
    app: "Askloop", name: Annotated[str, typer.Argument()] = "default", json: Json = False
) -> None:
    """Show an assistant's options."""
    flat = (await app.assistants.get(name)).flat()
    print_json(flat) if json else print(*(f"{key} = {value!r}" for key, value in flat.items()), sep="\n")


@command(assistants)
async def create(app: "Askloop", name: str, kb: Kbs = None) -> None:
    """Create an assistant."""
    await app.assistants.create(name, kb or ["default"])
    print(f"Created {name}. A moderator binds a chat to it with: /bind {name}")


@command(assistants, "set")
async def set_options(
    app: "Askloop",
    name: str,
    options: Annotated[list[str] | None, typer.Argument(metavar="OPTION=VALUE...")] = None,
    kb: Kbs = None,
) -> None:
    """Change an assistant's options or KBs. An empty value restores the default."""
    if malformed := [option for option in options or () if "=" not in option]:
        fail(f"Write it as {malformed[0]}=VALUE.")
    given = {key: value or None for key, _, value in (option.partition("=") for option in options or ())}
    await app.assistants.update(name, kb, given)


@command(assistants)
async def delete(app: "Askloop", name: str) -> None:
    """Delete an assistant. Its chats get no answers until they are bound to another."""
    await app.assistants.delete(name)


@command(users)
async def add(
    app: "Askloop", name: str, role: Annotated[str, typer.Option(help="admin, moderator or asker.")] = "asker"
) -> None:
    """Add an account. The password is prompted for, or piped in. With none, only API keys work."""
    await app.accounts.add(name, role, _password())
    note(f"Added {name} as {role}.")


@command(users)
async def password(app: "Askloop", name: str) -> None:
    """Set an account's password, and end its logins."""
    await app.accounts.set_password(name, _password())


def _password() -> str:
    if sys.stdin.isatty():
        return str(
            typer.prompt(
                "Password (empty for none)",
                "",
                show_default=False,
                hide_input=True,
                confirmation_prompt=True,
                err=True,
            )
        )
    return sys.stdin.readline().rstrip("\r\n")


@command(users)
async def key(app: "Askloop", name: str) -> None:
    """Make an API key, and print it. It cannot be shown again."""
    print(await app.accounts.issue(name, "key"))


@command(users)
async def revoke(
    app: "Askloop", name: str, key: Annotated[int | None, typer.Option(help="One key's id.")] = None
) -> None:
    """Revoke an account's API keys and logins."""
    print(f"Revoked: {await app.accounts.revoke(name, key)}.")


@command(users, "list")
async def list_users(app: "Askloop", json: Json = False) -> None:
    """List the accounts, and the ids of their keys."""
    found = await app.accounts.all()
    rows = ((user.name, user.role, ", ".join(map(str, user.keys))) for user in found)
    print_json(found) if json else print_table(["NAME", "ROLE", "KEYS"], rows)


@command(users)
async def remove(app: "Askloop", name: str) -> None:
    """Remove an account."""
    await app.accounts.remove(name)


@command(users)
async def erase(
    app: "Askloop", user: Annotated[str, typer.Argument(help="Such as telegram:12345 or web:ann.")]
) -> None:
    """Erase one person's questions, votes and reports."""
    print(f"Exchanges erased: {await app.review.retention.erase(user)}.")
