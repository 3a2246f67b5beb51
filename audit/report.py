"""What one audit found."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel, computed_field


class Result(BaseModel):
    key: str
    question: str
    assistant: str
    level: str = ""
    full: bool = False  # whether the whole answer was checked, or retrieval only
    problems: list[str] = []
    answer: str = ""
    case: int | None = None


class Score(BaseModel):
    results: list[Result] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> int:
        return len(self.results) - len(self.failures)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rate(self) -> float | None:
        return self.passed / len(self.results) if self.results else None

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.problems]

    def __str__(self) -> str:
        return f"{self.passed}/{len(self.results)}"


class Health(BaseModel):
    index: list[str] = []  # drift that was found, and mended
    stale_answers: list[str] = []
    settings: list[str] = []
    unreadable: list[str] = []
    badly_voted: list[str] = []
    near_duplicates: list[str] = []

    @property
    def alarms(self) -> list[str]:
        return [*self.index, *self.stale_answers, *self.settings]


class Changes(BaseModel):
    added: list[str] = []
    changed: list[str] = []
    removed: list[str] = []
    last_document: int = 0  # the highest id, by which the next run knows what is new
    revision: int = 0


class Report(BaseModel):
    name: str = ""  # of its files
    date: date
    at: datetime
    status: Literal["passed", "failed", "outage"] = "passed"
    outage: str = ""
    newly_broken: list[Result] = []
    recovered: list[Result] = []
    changes: Changes = Changes()
    health: Health = Health()
    bank: Score = Score()
    regressions: Score = Score()

    @property
    def results(self) -> list[Result]:
        return [*self.bank.results, *self.regressions.results]


class Summary(BaseModel):
    """One point of the trend."""

    id: int = 0
    name: str
    date: date
    status: str
    bank: float | None
    regressions: float | None
