"""A report as JSON, Markdown, HTML and a chat message."""

import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from askloop.audit.plot import plot
from askloop.audit.report import Report, Summary
from askloop.config.language import say
from askloop.kb.text import shorten


def write(folder: Path, report: Report, trend: list[Summary]) -> None:
    pages = {"json": report.model_dump_json(indent=1), "md": markdown(report), "html": html(report, trend)}
    for suffix, page in pages.items():
        (folder / f"{report.name}.{suffix}").write_text(page, encoding="utf-8")


def markdown(report: Report) -> str:
    return _templates().get_template("report.md").render(report=report, sections=sections(report))


def html(report: Report, trend: list[Summary]) -> str:
    rates = {"Bank": [run.bank for run in trend], "Regression checks": [run.regressions for run in trend]}
    figure = plot([str(run.date) for run in trend], dict(rates))
    return (
        _templates().get_template("report.html").render(report=report, sections=sections(report), plot=figure)
    )


def summary(report: Report, language: str = "en") -> str:
    if report.status == "outage":
        return say(language, "audit_outage", date=report.date, cause=report.outage)
    verdict = say(language, f"audit_{report.status}")
    lines = [
        say(
            language,
            "audit_result",
            date=report.date,
            verdict=verdict,
            bank=report.bank,
            regressions=report.regressions,
        )
    ]
    if report.newly_broken:
        lines.append(say(language, "audit_broke", count=len(report.newly_broken)))
        lines += (
            f"- {shorten(r.question, 80)} ({shorten('; '.join(r.problems), 200)})"
            for r in report.newly_broken[:5]
        )
    if report.recovered:
        lines.append(say(language, "audit_recovered", count=len(report.recovered)))
    lines += (say(language, "audit_alarm", alarm=alarm) for alarm in report.health.alarms[:5])
    return "\n".join(lines)


def sections(report: Report) -> list[tuple[str, list[tuple[str, str]]]]:
    """What is worth reading, most urgent first: a message key, and its lines with their details."""
    new = {result.key for result in report.newly_broken}
    failures = {
        "newly_broken": report.newly_broken,
        "recovered": report.recovered,
        "still_failing": [result for result in report.results if result.problems and result.key not in new],
    }
    listed = {
        name: [(r.question, "; ".join(r.problems) + (f" (case {r.case})" if r.case else "")) for r in results]
        for name, results in failures.items()
    }
    health, changes = report.health, report.changes
    notes = {
        "alarms": health.alarms,
        "added": changes.added,
        "changed": changes.changed,
        "removed": changes.removed,
        "badly_voted": health.badly_voted,
        "unreadable": health.unreadable,
        "near_duplicates": health.near_duplicates,
    }
    listed |= {name: [(line, "") for line in lines] for name, lines in notes.items()}
    return [(f"section_{name}", lines) for name, lines in listed.items() if lines]


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("askloop.audit"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["say"] = lambda key: say("en", key)
    templates.filters["text"] = lambda text: re.sub(
        r"[\\`*\[\]<>|#&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", shorten(text, 300)
    )
    return templates
