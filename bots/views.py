"""Cases, answers and figures as chat text."""

from askloop.audit.stats import Stats
from askloop.bots.adapter import Button
from askloop.bots.chats import Reply
from askloop.config.language import say
from askloop.kb.text import shorten
from askloop.review.cases import Badcase, Remedy

CANDIDATES = 3


def answer_reply(text: str, exchange_id: int, ref: str, language: str) -> Reply:
    buttons = [
        Button(say(language, f"{vote}_button"), f"vote {exchange_id} {vote}") for vote in ("good", "bad")
    ]
    return Reply(text, buttons, exchange_id, ref, language)


def case_list(title: str, cases: list[Badcase], language: str) -> Reply:
    lines = [
        say(
            language,
            "case_line",
            id=case.id,
            question=shorten(case.question, 100),
            kind=say(language, f"kind_{case.kind}"),
            people=case.people,
        )
        for case in cases
    ]
    buttons = [Button(say(language, "show_button", id=case.id), f"show {case.id}") for case in cases]
    return Reply("\n".join([title, *lines]), buttons)


def case_details(case: Badcase, language: str, with_ids: bool = False) -> Reply:
    def line(key: str, **values: object) -> str:
        return say(language, key, **values)

    lines = [
        line(
            "case_head",
            id=case.id,
            status=line(f"status_{case.status}"),
            kind=line(f"kind_{case.kind}"),
            people=case.people,
        ),
        line("case_question", question=case.question),
        line("case_wordings", wordings=" / ".join(shorten(w, 80) for w in case.wordings[:5]))
        if case.wordings
        else "",
        line("case_reason", reason=case.reason) if case.reason else "",
        line("case_cause", cause=line(f"cause_{case.cause}"), confidence=case.confidence),
        line("case_fix", fix=describe_fix(case.fix)) if case.fix else "",
        *case.history,
    ]
    candidates = case.sources[:CANDIDATES]
    listed = []
    for number, hit in enumerate(candidates, 1):
        label = f"Passage {hit.id}:" if with_ids else f"{number}."
        listed.append(f"{label} {hit.citation(language)}\n   {shorten(hit.quote or hit.body, 160)}")
    parts = [
        "\n".join(filter(None, lines)),
        line("case_answer", answer=case.answer) if case.answer else "",
        "\n".join([line("case_candidates"), *listed]) if listed else "",
    ]
    buttons = [Button(line("undo_button"), f"undo {case.id}")] if case.decided_at else []
    if case.status == "pending":
        buttons = [
            Button(line("use_button", number=n), f"use {case.id} p{hit.id}")
            for n, hit in enumerate(candidates, 1)
        ]
        buttons += [
            Button(line("gap_button"), f"approve {case.id}"),
            Button(line("reject_button"), f"reject {case.id}"),
        ]
    return Reply("\n\n".join(filter(None, parts)), buttons)


def describe_fix(fix: Remedy) -> str:
    return fix.answer or " = ".join(fix.synonyms) or str(fix.document)


def stats_text(stats: Stats, language: str) -> str:
    total = stats.total
    lines = [
        say(
            language,
            "stats",
            days=len(stats.days),
            questions=total.questions,
            answered=f"{total.answer_rate or 0:.0%}",
            good=total.good,
            bad=total.bad,
            tokens=total.tokens_in + total.tokens_out,
            pending=stats.pending,
            age=stats.oldest_pending_days,
        )
    ]
    for key, questions in (
        ("stats_top", stats.top_questions),
        ("stats_unanswered", stats.unanswered_questions),
    ):
        if questions:
            lines += [
                "",
                say(language, key),
                *(f"{count} × {shorten(text, 100)}" for text, count in questions[:5]),
            ]
    return "\n".join(lines)
