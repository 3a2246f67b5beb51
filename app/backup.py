"""A whole home in one file: its records as a SQLite database, and the files that people keep beside them."""

import os
import tempfile
import tomllib
import uuid
import zipfile
from contextlib import closing
from pathlib import Path

from sqlmodel import select

from askloop.audit.bank import find_bank, usual_banks
from askloop.config.errors import AskloopError
from askloop.config.home import Home
from askloop.store.database import Database
from askloop.store.tables import Account, Exchange, File, KnowledgeBase
from askloop.store.threads import threaded
from askloop.store.transfer import copy_records

DATABASE = "askloop.db"


@threaded
def backup(db: Database, home: Home, path: Path, bank: Path | None = None) -> None:
    """Safe while the home is being served. `bank` is the setting audit.bank."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        with closing(Database(Path(scratch))) as snapshot:
            copy_records(db, snapshot)
        unfinished = Path(scratch, "backup.zip")
        unfinished.touch(mode=0o600)  # it holds secrets and people's questions
        with zipfile.ZipFile(
            unfinished, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            archive.write(Path(scratch, DATABASE), DATABASE)
            for file in _files(home, bank):
                archive.write(file, file.relative_to(home.path))
        unfinished.replace(path)


@threaded
def restore(db: Database, home: Home, path: Path) -> list[Path]:
    """Into an unused home. Returns the files that were set aside rather than put in place."""
    with db.read() as session:
        if any(session.exec(select(table.id).limit(1)).first() for table in (File, Exchange, Account)):
            raise AskloopError(f"{home.path} is in use. Restore into a new home, or an empty database.")
    with tempfile.TemporaryDirectory(dir=home.data) as folder:
        scratch = Home(folder)
        try:
            with zipfile.ZipFile(path) as archive:
                archive.getinfo(DATABASE)
                archive.extractall(folder)
        except (zipfile.BadZipFile, KeyError):
            raise AskloopError(f"{path} is damaged, or is not an askloop backup.") from None
        files = [
            file for file in scratch.path.rglob("*") if file.is_file() and file != scratch.path / DATABASE
        ]
        with closing(Database(scratch.path)) as snapshot:  # which migrates an older format
            with snapshot.write() as session:
                for kb in session.exec(select(KnowledgeBase)):
                    kb.uid = uuid.uuid4().hex  # the original may live on, in the same Weaviate
            copy_records(snapshot, db)
        aside = []
        for file in files:
            target = home.path / file.relative_to(scratch.path)
            # Settings that name a database would lead this home back to the original's.
            elsewhere = file == scratch.settings and "database_url" in tomllib.loads(
                file.read_text("utf-8-sig")
            )
            if elsewhere or (target.exists() and target.read_bytes() != file.read_bytes()):
                aside.append(target := target.with_name(f"{target.name}.restored"))
            target.parent.mkdir(parents=True, exist_ok=True)
            file.chmod(0o600)
            file.replace(target)
        return aside


def _files(home: Home, bank: Path | None) -> list[Path]:
    banks = usual_banks(home.questions)
    if chosen := bank and find_bank(home.questions, bank):
        banks.append(Path(os.path.normpath(chosen)))
    paths = (home.settings, home.synonyms, *banks, *home.reports.glob("*"))
    return sorted({path for path in paths if path.is_file() and path.is_relative_to(home.path)})
