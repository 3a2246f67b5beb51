"""Brings a KB in line with files and folders. Only what changed is read, and only that is written."""

import asyncio
import hashlib
import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqlmodel import Session, col, select, update

from askloop.config.errors import AskloopError
from askloop.config.settings import Limits
from askloop.kb import catalog
from askloop.kb.read.blocks import Unreadable
from askloop.kb.read.formats import Reading, check
from askloop.kb.read.worker import Worker
from askloop.kb.scan import Scan, scan
from askloop.store.database import Database
from askloop.store.tables import Document, File, Folder
from askloop.store.threads import threaded

Progress = Callable[[int, int], None]  # done, of how many

WORKERS = min(os.cpu_count() or 1, 4)


@dataclass
class Problem:
    file: str
    cause: str


@dataclass
class Ingested:
    """Counts of files, and what could not be read."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    problems: list[Problem] = field(default_factory=list)


@dataclass
class _Job:
    path: Path
    name: str
    digest: str
    source: str  # what identifies the file: its path, unless it was uploaded


class Ingest:
    """One run, into one KB. Each file commits by itself, so an interrupted run resumes where it stopped."""

    def __init__(self, db: Database, kb_id: int, limits: Limits, update_index: Callable[[], None]) -> None:
        self._db = db
        self._kb_id = kb_id
        self._limits = limits
        self._update_index = update_index
        self._result = Ingested()
        self._counting = threading.Lock()
        self._next_update = time.monotonic() + 1

    async def run(self, roots: Sequence[Path], progress: Progress | None = None) -> Ingested:
        return await self._work(*await self._plan(roots), progress)

    async def upload(self, path: Path, name: str) -> Ingested:
        job = _Job(path, name, await asyncio.to_thread(_digest, path), f"upload:{name}")
        await asyncio.to_thread(self._revive, job.source)
        result = await self._work([job], [], None)
        await asyncio.to_thread(
            self._forget_problem, job.source
        )  # the uploader is told, and it cannot be retried
        return result

    async def _work(self, jobs: list[_Job], vanished: list[File], progress: Progress | None) -> Ingested:
        waiting, done = iter(jobs), 0

        async def work(worker: Worker) -> None:
            nonlocal done
            for job in waiting:
                await self._take_in(job, worker)
                done += 1
                if progress:
                    progress(done, len(jobs))

        workers = [Worker(self._limits) for _ in range(WORKERS)]
        tasks = [asyncio.create_task(work(worker)) for worker in workers]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task, worker in zip(tasks, workers, strict=True):
                task.cancel()
                worker.close()
        await self._finish(vanished)
        self._result.problems.sort(key=lambda problem: problem.file)
        return self._result

    @threaded
    def _plan(self, roots: Sequence[Path]) -> tuple[list[_Job], list[File]]:
        for root in roots:
            if not root.exists():
                raise AskloopError(f"{root} does not exist. Nothing was added or removed.")
        scans = {root: scan(root) for root in roots}
        for root, found in scans.items():
            self._follow_renaming(root, found)
        with self._db.read() as session:
            known = {Path(f.path): f for f in session.exec(select(File).where(File.kb_id == self._kb_id))}
        present = {path: name for found in reversed(scans.values()) for path, name in found.files.items()}
        self._result.problems += (Problem(*p) for found in scans.values() for p in found.problems.items())
        vanished = [file for path, file in known.items() if path not in present and _covers(scans, path)]

        jobs = []
        for path, name in present.items():
            try:
                check(path, self._limits)
                digest = _digest(path)
            except (Unreadable, OSError) as error:
                self._result.problems.append(Problem(name, getattr(error, "strerror", None) or str(error)))
                continue
            file = known.get(path)
            if file and path in scans and self._revive(file.path):
                file.digest = ""
            if not file and (file := next((old for old in vanished if old.digest == digest), None)):
                vanished.remove(file)
                self._move(file, path, name)
            if not file or file.digest != digest or file.problem:
                jobs.append(_Job(path, name, digest, str(path)))
            else:
                self._result.unchanged += 1
        self._remember(roots)
        return jobs, [file for file in vanished if file.digest or file.problem]

    def _follow_renaming(self, root: Path, found: Scan) -> None:
        """A new folder that holds most of a missing one's files, some unchanged, is that folder."""
        with self._db.read() as session:
            folders = session.exec(select(Folder).filter_by(kb_id=self._kb_id)).all()
            missing = [folder for folder in folders if not Path(folder.path).exists()]
            files = session.exec(select(File).filter_by(kb_id=self._kb_id)).all() if missing else []
        if any(Path(file.path) in found.files for file in files) or str(root) in [f.path for f in folders]:
            return
        for folder in missing:
            own = [file for file in files if Path(file.path).is_relative_to(folder.path)]
            moved = {root / Path(file.path).relative_to(folder.path): file for file in own}
            there = moved.keys() & found.files.keys()
            if 2 * len(there) > sum(bool(f.digest) for f in own) and any(
                _digest(p) == moved[p].digest for p in there
            ):
                with self._db.write() as session:
                    session.get_one(Folder, folder.id).path = str(root)
                    for path, file in moved.items():
                        session.get_one(File, file.id).path = str(path)
                return

    def _revive(self, source: str) -> bool:
        """Naming a file, rather than its folder, takes back the deletion of its document."""
        deleted = select(Document, File).join(File).where(Document.record == "", Document.state == "deleted")
        with self._db.write() as session:
            found = session.exec(deleted.where(File.kb_id == self._kb_id, File.path == source)).all()
            for document, file in found:
                document.state, file.digest = "active", ""
            return bool(found)

    def _forget_problem(self, source: str) -> None:
        with self._db.write() as session:
            session.exec(update(File).filter_by(kb_id=self._kb_id, path=source).values(problem=""))

    def _move(self, file: File, path: Path, name: str) -> None:
        with self._db.write() as session:
            session.get_one(File, file.id).sqlmodel_update({"path": str(path), "name": name})
            for document in session.exec(select(Document).filter_by(file_id=file.id, record="")):
                document.name = name
            catalog.log_changes(
                session, self._kb_id, catalog.passage_ids(session, Document.file_id == file.id)
            )

    def _remember(self, roots: Sequence[Path]) -> None:
        with self._db.write() as session:
            known = session.exec(select(Folder.path).where(Folder.kb_id == self._kb_id)).all()
            for path in {str(root) for root in roots if root.is_dir()}.difference(known):
                session.add(Folder(kb_id=self._kb_id, path=path))

    @threaded
    def _take_in(self, job: _Job, worker: Worker) -> None:
        reading = None
        try:
            reading = worker.read(job.path)
            problem = reading.problem
        except (Unreadable, OSError) as error:
            problem = str(error)  # what was read from it earlier stays
        if problem:
            self._result.problems.append(Problem(job.name, problem))
        with self._db.write() as session:
            file = session.exec(select(File).filter_by(kb_id=self._kb_id, path=job.source)).first()
            file = file or File(kb_id=self._kb_id, path=job.source, name=job.name)
            file.problem = problem
            session.add(file)
        if reading is None:
            return
        self._store(file, reading, job.digest)
        with self._counting:
            if reading.documents:
                self._result.added += not file.digest
                self._result.updated += file.digest not in ("", job.digest)
                self._result.unchanged += file.digest == job.digest
            if due := time.monotonic() > self._next_update:  # a commit for each small file would be slow
                self._next_update = time.monotonic() + 2
        if due:
            self._update_index()

    def _store(self, file: File, reading: Reading, digest: str) -> None:
        with self._db.write() as session:
            session.get_one(File, file.id).digest = "unfinished"
            held = session.exec(select(Document.record).where(Document.file_id == file.id)).all()
        # In batches, so that a huge JSON Lines file does not hold up every other writer.
        for records in catalog.batches(list(dict.fromkeys([*reading.documents, *held]))):
            with self._db.write() as session:
                changed = [
                    (document, chunks)
                    for document in self._documents(session, file, records)
                    if document.state != "deleted"
                    and document.digest
                    != catalog.content_digest(chunks := reading.documents.get(document.record, []))
                ]
                catalog.replace_passages(session, self._kb_id, changed)
        with self._db.write() as session:
            session.get_one(File, file.id).digest = digest

    def _documents(self, session: Session, file: File, records: Sequence[str]) -> list[Document]:
        known = session.exec(
            select(Document).where(Document.file_id == file.id, col(Document.record).in_(records))
        ).all()
        held = {document.record for document in known}
        new = [
            Document(kb_id=self._kb_id, file_id=file.id, record=record, name=record or file.name)
            for record in records
            if record not in held
        ]
        session.add_all(new)
        session.flush()
        return [*known, *new]

    @threaded
    def _finish(self, vanished: list[File]) -> None:
        for file in vanished:
            self._store(file, Reading({}), digest="")
            self._result.removed += bool(file.digest)
            self._forget_problem(file.path)
        if self._result.updated or vanished:
            with self._db.write() as session:
                catalog.drop_unused_vectors(session)
        self._update_index()


def _digest(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _covers(scans: dict[Path, Scan], path: Path) -> bool:
    """Whether a scan would have found this file, were it still there."""
    return not (path.is_file() and not path.is_symlink()) and any(
        path.is_relative_to(root) and not any(map(path.is_relative_to, found.unlisted))
        for root, found in scans.items()
    )
