"""The queues as JSON Lines that people can edit, and feedback as CSV."""

import csv
import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from sqlmodel import Session, col, select

from askloop.config.errors import AskloopError, explain
from askloop.kb.read.blocks import Unreadable
from askloop.kb.read.plain import json_lines
from askloop.kb.text import digest
from askloop.review import decisions
from askloop.review.cases import Badcase, Remedy, describe, find_case
from askloop.store.database import Database
from askloop.store.tables import Case, Exchange, Vote
from askloop.store.threads import threaded

QUEUES = ("pending", "approved", "rejected")


class Line(BaseModel, extra="ignore"):
    """The fields of a line that an import reads."""

    id: int
    status: Literal["pending", "approved", "rejected"]
    answer: str | None = None
    document: str | int | None = None
    passage: int | None = None
    synonyms: list[str] = []
    exported: str = ""  # the status and a digest of the fields above, as they were exported

    @classmethod
    def of(cls, case: Badcase) -> "Line":
        line = cls.model_construct(id=case.id, status=case.status, **vars(case.fix or Remedy(synonyms=[])))
        line.exported = line.digest()
        return line

    def digest(self) -> str:
        fix = [self.answer or None, self.document or None, self.passage, self.synonyms]
        return f"{self.status} {digest(json.dumps(fix))}"


class Files:
    def __init__(self, db: Database, folder: Path) -> None:
        self._db = db
        self._folder = folder

    @threaded
    def export(self, folder: Path | None = None) -> list[Path]:
        folder = folder or self._folder
        folder.mkdir(parents=True, exist_ok=True)
        with self._db.read() as session:
            for status in QUEUES:
                cases = session.exec(select(Case).filter_by(status=status).order_by(col(Case.id))).all()
                lines = (
                    json.dumps(_exported(case), ensure_ascii=False) + "\n"
                    for case in describe(session, cases)
                )
                _queue(folder, status).write_text("".join(lines), encoding="utf-8")
            _write_feedback(session, folder / "feedback.csv")
        return [*(_queue(folder, status) for status in QUEUES), folder / "feedback.csv"]

    @threaded
    def apply(self, moderator: str, folder: Path | None = None) -> int:
        """Apply every edit, or none. Returns how many cases changed."""
        paths = {
            status: path for status in QUEUES if (path := _queue(folder or self._folder, status)).exists()
        }
        if not paths:
            raise AskloopError(
                f"No queue files in {folder or self._folder}. Run `askloop review export` first."
            )
        changed, seen = 0, set()
        with self._db.write() as session:
            for status, path in paths.items():
                where = path.name
                try:
                    for number, fields in json_lines(path) if path.stat().st_size else ():
                        where = f"{path.name}, line {number}"
                        line = _parsed(fields, status)
                        if line.id in seen:
                            raise AskloopError(f"case {line.id} is listed twice")
                        seen.add(line.id)
                        changed += _apply(session, line, moderator)
                except Unreadable as error:
                    raise AskloopError(f"{path.name}: {error}. Nothing was imported.") from None
                except AskloopError as error:
                    raise AskloopError(f"{where}: {str(error).rstrip('.')}. Nothing was imported.") from None
        return changed


def _queue(folder: Path, status: str) -> Path:
    return folder / f"badcase_{status}.jsonl"


def _exported(case: Badcase) -> dict[str, Any]:
    shown = {"given": case.answer, "reason": case.reason, "cause": case.cause, "people": case.people}
    candidates = [{"passage": hit.id, "source": hit.citation("en")} for hit in case.sources[:3]]
    editable = Line.of(case).model_dump()
    return {"id": case.id, "question": case.question, **editable, **shown, "candidates": candidates}


def _parsed(fields: dict[str, Any], queue: str) -> Line:
    try:
        line = Line.model_validate(fields | {"status": str(fields.get("status") or queue).strip().lower()})
    except ValidationError as error:
        raise AskloopError(explain(error)) from None
    # Moving a line to another file, or filling in a fix, says as much as changing its status.
    if line.exported.startswith(line.status) or not line.exported:
        filled = line.answer or line.document or line.passage or line.synonyms
        status = queue if line.exported else line.status
        undecided = status == line.status == "pending"
        line = line.model_copy(update={"status": "approved" if undecided and filled else status})
    return line


def _apply(session: Session, line: Line, moderator: str) -> bool:
    case = find_case(session, line.id)
    [described] = describe(session, [case])
    current = Line.of(described)
    # A passage implies its document.
    named = (
        line.model_copy(update={"document": current.document}) if line.passage and not line.document else line
    )
    if line.digest() == line.exported or named.digest() == current.exported:
        return False
    if line.exported and line.exported != current.exported:
        raise AskloopError(f"case {line.id} has changed since the export; export again")
    if case.status != "pending":
        decisions.undo(session, case, moderator)
    if line.status == "rejected":
        decisions.reject(session, case, moderator)
    elif line.status == "approved":
        # A new document, beside the old one's passage, means the document.
        passage = (
            None if line.passage == current.passage and line.document != current.document else line.passage
        )
        decisions.approve(
            session,
            case,
            moderator,
            Remedy(line.answer or None, line.document or None, passage, line.synonyms),
        )
    return True


def _write_feedback(session: Session, path: Path) -> None:
    votes = select(Vote, Exchange).join(Exchange).order_by(col(Vote.id)).execution_options(yield_per=1000)
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # the mark tells Excel that it is UTF-8
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["time", "user", "vote", "reason", "question", "answer", "confidence", "sources"])
        for vote, exchange in session.exec(votes):
            sources = "; ".join(
                dict.fromkeys(source["document"] for source in exchange.sources if source["cited"])
            )
            verdict, confidence = "good" if vote.good else "bad", f"{exchange.confidence:.2f}"
            cells = [
                vote.at.isoformat(timespec="seconds"),
                vote.user,
                verdict,
                vote.reason,
                exchange.resolved,
                exchange.text,
            ]
            writer.writerow(map(_as_text, [*cells, confidence, sources]))


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running it as a formula."""
    return (
        f"'{cell}"
        if cell.lstrip().startswith(tuple("=+-@＝＋－＠")) or cell.startswith(("\t", "\r"))
        else cell
    )
