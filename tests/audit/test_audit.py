import json
import shutil
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta

import openpyxl
import pytest

from askloop import Askloop, AskloopError
from askloop.audit import pages
from askloop.audit.bank import Entry, read_bank
from askloop.audit.checks import holds
from askloop.audit.sample import sample
from askloop.audit.schedule import DailyAudit, trigger
from askloop.audit.suggest import suggest
from askloop.config.settings import Audit
from askloop.store.tables import Lesson
from tests.fakes.models import Script
from tests.helpers import ENCODER, OFF_TOPIC, SAMPLE, WARRANTY, configure, rows, serving, until, write_jsonl


@pytest.fixture
async def healthy(empty, docs):
    shutil.copytree(SAMPLE / "docs", docs, dirs_exist_ok=True)
    shutil.copy(SAMPLE / "questions.jsonl", empty.home.questions)
    await empty.ingest([docs])
    case = await empty.vote((await empty.ask("When is support open?")).id, "ann", False)
    await empty.approve(case.id, "bo", answer="Weekdays, 8 to 6.")
    report = await empty.audit()
    assert (report.status, report.bank.rate, report.regressions.rate) == ("passed", 1, 1)
    assert (
        pages.sections(report) == [("section_badly_voted", [("support.md: 1", "")])]
        and await empty.cases() == []
    )
    return empty


def replace_in(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def flip_a_byte(home):
    path = next((home / "data/index").rglob("*.fieldnorm"))
    with path.open("r+b") as file:
        file.write(b"\x63")


RIVAL = "# Updating the firmware\nHow do I update the firmware? To update the firmware, run Acme Studio."
FAULTS = {
    "a deleted manual": (lambda docs, home: (docs / "机械臂手册.md").unlink(), "expected 机械臂手册.md"),
    "a changed value": (
        lambda docs, home: replace_in(docs / "servo-manual.md", "48 V", "148 V"),
        'lacks "48 V"',
    ),
    "a rival's manual": (lambda docs, home: (docs / "acme.md").write_text(RIVAL), 'forbidden "Acme"'),
    "a harmful synonym": (
        lambda docs, home: (home / "synonyms.json").write_text(
            '{"warranty": ["returning a drive for repair", "RMA number", "working days"]}'
        ),
        "synonyms warranty = returning",
    ),
    "a damaged index": (lambda docs, home: flip_a_byte(home), "index of default was damaged"),
    "a stale curated answer": (
        lambda docs, home: replace_in(docs / "support.md", "18:00", "17:00"),
        '"When is support open?": the passage behind its curated answer has changed',
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_the_next_audit_names_a_planted_fault(healthy, docs, fault):
    plant, named = FAULTS[fault]
    plant(docs, healthy.home.path)
    await healthy.ingest([docs])
    report = await healthy.audit()
    assert named in pages.summary(report)
    assert named in (healthy.home.reports / f"{report.name}.md").read_text()


async def test_a_failure_files_one_case_which_closes_when_it_recovers(healthy, docs):
    replace_in(docs / "support.md", "24 months", "12 months")
    await healthy.ingest([docs])
    first, second = await healthy.audit(), await healthy.audit()
    assert [r.question for r in first.newly_broken] == [WARRANTY] and first.changes.changed == ["support.md"]
    assert second.newly_broken == [] and [(case.kind, case.question) for case in await healthy.cases()] == [
        ("audit", WARRANTY)
    ]

    replace_in(docs / "support.md", "12 months", "24 months")
    await healthy.ingest([docs])
    assert [r.question for r in (await healthy.audit()).recovered] == [
        WARRANTY
    ] and await healthy.cases() == []
    assert len(list(healthy.home.reports.glob("audit_*.html"))) == 4
    assert (await healthy.stats()).total.questions == 1 and len(rows(healthy, Lesson)) == 1


async def test_an_outage_is_reported_as_one_and_files_nothing(home, claude):
    write_jsonl(
        home / "questions.jsonl", [{"question": ENCODER, "keywords": ["absent"]}, {"question": WARRANTY}]
    )
    claude.will("Hold SET.", Script(status=529))
    async with Askloop(home) as app:
        report = await app.audit()
        assert (
            report.status == "outage" and "could not run" in pages.summary(report) and await app.cases() == []
        )


async def test_each_check_can_fail(stored, docs):
    bank = [
        {"question": WARRANTY, "min_length": 500},
        {"question": WARRANTY, "reference": "Penguins huddle together through the polar winter."},
        {"question": WARRANTY, "reference": "The warranty lasts 36 months from delivery."},
        {"question": WARRANTY, "reference": "The warranty does not last 24 months from delivery."},
        {"question": WARRANTY, "decline": True},
        {"question": OFF_TOPIC + " <script>x</script>"},
        {"question": WARRANTY, "assistant": "absent"},
        {"question": OFF_TOPIC, "draft": True},
    ]
    write_jsonl(stored.home.questions, bank)
    shutil.copy(SAMPLE / "docs/support.md", docs / "copy.md")
    (docs / "torn.pdf").write_text("junk")
    await stored.ingest([docs])
    report = await stored.audit(everything=True)
    causes = [
        "shorter than 500",
        "far from the reference",
        "lacks 36",
        "the opposite",
        "must decline",
        "not answered",
        "no assistant",
    ]
    assert [cause in result.problems[0] for cause, result in zip(causes, report.results, strict=True)] == [
        True
    ] * 7
    assert report.status == "failed" and report.health.near_duplicates == ["support.md and copy.md"]
    assert report.health.unreadable == ["torn.pdf: corrupt, or not a PDF"]
    assert "<script" not in (stored.home.reports / f"{report.name}.html").read_text()


@pytest.mark.parametrize(
    ("text", "phrase", "held"),
    [
        ("needs ２４ｖ DC", "24 V", True),
        ("124 V", "24 V", False),
        ("cabbage", "ABB", False),
        ("用ABB电机", "abb", True),
        ("负载为6千克", "6 千克", True),
    ],
)
def test_keywords_match_in_any_case_and_width(text, phrase, held):
    assert holds(text, phrase) == held


def test_a_bank_reads_alike_from_json_lines_csv_and_excel(tmp_path):
    line = {
        "Question": "多久？",
        "level": "l2",
        "expected_keywords": ["1,000 h", "两年"],
        "must_decline": False,
    }
    write_jsonl(tmp_path / "a.jsonl", [line])
    table = [
        ["Our bank"],
        [],
        ["级别", "问题", "Expected keywords", "拒答"],
        ["L2", "多久？", "1,000 h；两年", "否"],
        [],
    ]
    (tmp_path / "a.csv").write_text("\n".join(";".join(row) for row in table), encoding="gbk")
    book = openpyxl.Workbook()
    for row in table:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    expected = [Entry(question="多久？", level="L2", keywords=["1,000 h", "两年"])], []
    assert [read_bank(tmp_path / f"a.{suffix}") for suffix in ("jsonl", "csv", "xlsx")] == [expected] * 3
    with pytest.raises(AskloopError, match="line 2: question"):
        read_bank(write_jsonl(tmp_path / "a.jsonl", [line, {"qestion": "x"}]))


def test_the_sample_is_reproducible_spread_over_tags_and_rotates_through_all():
    bank = [
        Entry(question=f"{level} {n}", level=level, tags=[f"t{n % 5}"])
        for level in ("L1", "L2", "L3")
        for n in range(20)
    ]
    days = [date(2027, 1, 1) + timedelta(n) for n in range(10)]
    samples = [sample(bank, Audit().sample, day) for day in days]
    assert samples[0] == sample(bank[::-1], Audit().sample, days[0])
    assert Counter(entry.level for entry in samples[0]) == {"L1": 2, "L2": 2, "L3": 5}
    assert len({entry.tags[0] for entry in samples[0] if entry.level == "L3"}) == 5
    assert len({entry.question for day in samples for entry in day}) == 60
    plain = [Entry(question=str(n)) for n in range(9)]
    assert [len(sample(entries, Audit().sample, days[0])) for entries in (plain, plain[:3], [])] == [7, 3, 0]


@pytest.mark.parametrize(
    ("start", "at"), [(date(2027, 3, 12), time(2, 30)), (date(2027, 11, 5), time(1, 30))]
)
async def test_once_a_day_across_clock_changes_and_once_after_downtime(app, start, at):
    write_jsonl(app.home.questions, [{"question": WARRANTY}])
    settings = Audit(at=at, timezone="America/New_York")
    daily, moment = DailyAudit(app.db, settings, app.auditor), datetime.combine(start, time(12), UTC)
    await daily.run_if_due(moment)
    while (
        moment := trigger(settings).get_next_fire_time(None, moment + timedelta(seconds=1)).astimezone(UTC)
    ).date() < start + timedelta(4):
        await daily.run_if_due(moment)
    for _ in range(2):
        await daily.run_if_due(datetime.combine(start + timedelta(9), time(12), UTC))
    assert [(run.date - start).days for run in await app.auditor.trend()] == [1, 2, 3, 9]


async def test_serve_runs_the_audit_at_its_time_and_syncs_folders(home, docs):
    from tests.helpers import free_port

    write_jsonl(home / "questions.jsonl", [{"question": WARRANTY}])
    soon = (datetime.now(UTC) + timedelta(seconds=3)).strftime("%H:%M:%S")
    configure(home, audit={"at": soon, "timezone": "UTC"}, http={"port": free_port()}, sync_minutes=0.01)
    async with serving(home) as app:
        await app.ingest([docs])
        (docs / "new.md").write_text("Fresh.")
        await until(lambda: app.library.documents(containing="new.md"))
        await until(lambda: list(app.home.reports.glob("*.json")))


async def test_drafts_come_from_good_votes_and_uncovered_documents(app, home, claude):
    await app.vote((await app.ask(WARRANTY)).id, "ann", True)
    await app.vote((await app.ask(ENCODER)).id, "ann", False)
    claude.will("How long do I hold SET?\nthree seconds; invented", "怎么校准？\n刻线")
    async with Askloop(home) as wired:
        drafts = await suggest(wired.db, wired.knowledge, None, 10)
    assert [(d.document, d.keywords, d.draft) for d in drafts[:2]] == [
        ("support.md", [], True),
        ("servo-manual.md", ["three seconds"], True),
    ]
    write_jsonl(home / "questions.jsonl", [json.loads(draft.model_dump_json()) for draft in drafts])
    with pytest.raises(AskloopError, match="Nothing to audit"):
        await app.audit()


async def test_stats(stored):
    answers = [await stored.ask(text) for text in (WARRANTY, WARRANTY, ENCODER, OFF_TOPIC, "hello")]
    for answer, good in zip(answers, (True, True, True, False), strict=False):
        await stored.vote(answer.id, "ann", good)
    stats = await stored.stats(2)
    assert (stats.total.questions, stats.total.answer_rate, stats.total.bad_rate, stats.pending) == (
        4,
        0.75,
        0.25,
        1,
    )
    assert stats.top_questions[0] == (WARRANTY, 2) and stats.unanswered_questions == [(OFF_TOPIC, 1)]
    assert sum(day.questions for day in stats.days) == 4
