import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askloop import AskloopError
from askloop.kb.embed.model import unit
from askloop.kb.index import matrix
from askloop.kb.terms import terms
from tests.helpers import ENCODER, OFF_TOPIC, SAMPLE, WARRANTY, write_pdf


@pytest.mark.parametrize(
    "question", ["ALM-1017", "alm1017", "ＡＬＭ－１０１７", "1017", "报警ALM 1017是什么"]
)
async def test_a_code_finds_its_row_however_it_is_spelled(app, question):
    answer = await app.ask(question)
    assert answer.answered and answer.text.startswith("Code: ALM-1017\nMeaning: Encoder battery low")


@pytest.mark.parametrize(
    "question", ["ALM-1099", "What does alarm 1099 mean on the servo drive?", "E-209 怎么处理"]
)
async def test_an_absent_code_is_not_answered_from_a_neighbour(app, question):
    assert not (await app.ask(question)).answered


async def test_a_constant_is_found_where_a_pdf_has_spaces_for_its_underscores(empty, docs):
    names = ["PK ENCRYPTION FAILED", "PK SIGN FAILED", "PK VERIFY FAILED", "SIGN UNKNOWN"]
    lines = [f"-4{n} LIB E {name} Cause number {n}." for n, name in enumerate(names)]
    write_pdf(docs / "a.pdf", ["Signing with a public key has failed before.", "\n".join(lines)])
    await empty.ingest([docs])
    assert (await empty.ask("LIB_E_PK_SIGN_FAILED")).text == f"{lines[1]}\n\nSource: a.pdf · page 2"
    assert not (await empty.ask("LIB_E_PK_SEAL_FAILED")).answered


@pytest.mark.parametrize(
    ("question", "expected"),
    [("臂展", "900 毫米"), ("保修期多久？", "24 months"), ("What is the payload of the R6?", "6 千克")],
)
async def test_chinese_and_across_languages(app, question, expected):
    answer = await app.ask(question)
    assert answer.answered and expected in answer.text


async def test_query_syntax_is_plain_text(app):
    assert "Warranty" in (await app.search('+(warranty:* AND -"x" [1 TO 2]) \\ % \0 \ud800'))[0].location


@given(st.text())
def test_terms_hold_no_white_space(text):
    assert all(term and term.split() == [term] for term in terms(text))


async def test_a_long_passage_is_quoted_where_it_answers(empty, docs):
    filler = " ".join(f"Chapter {n} is about something else." for n in range(12))
    (docs / "a.txt").write_text(f"{filler} The fuse is rated 16 A. {filler}")
    await empty.ingest([docs])
    answer = await empty.ask("What is the fuse rated?")
    assert "16 A" in answer.text and len(answer.text) < 0.7 * len(answer.sources[0].text)


async def test_synonyms_reload_and_a_broken_file_keeps_the_last_good_one(app, caplog):
    async def top():
        return (await app.search("zorblat"))[0].location

    assert "Warranty" not in await top()
    app.home.synonyms.write_text(json.dumps({"_note": "ignored", "warranty": ["Zorblats"]}))
    assert "Warranty" in await top()
    app.home.synonyms.write_text('{"warranty": ')
    assert "Warranty" in await top() and "is broken" in caplog.text


@pytest.mark.parametrize(
    "options", [{"mode": "vector"}, {"mode": "keyword"}, {"fusion": "rank"}, {"keyword_weight": 0}]
)
async def test_modes_and_fusions(app, options):
    await app.assistants.update("default", options=options)
    answer = await app.ask(WARRANTY)
    top = answer.sources[0]
    assert answer.answered and [hit.id for hit in await app.search(WARRANTY)] == [
        hit.id for hit in answer.sources
    ]
    assert (top.vector == 0) == (options == {"mode": "keyword"})
    assert (top.keyword == 0) == (options in ({"mode": "vector"}, {"keyword_weight": 0}))


async def test_zero_is_a_value_and_bad_options_are_named(app):
    await app.assistants.update("default", options={"decline_below": 0, "unsure_below": 0})
    assert (await app.ask(OFF_TOPIC)).outcome == "answered"
    for options, cause in (({"pasages": 1}, "pasages: unknown"), ({"template": "{data}"}, "template needs")):
        with pytest.raises(AskloopError, match=cause):
            await app.assistants.update("default", options=options)


async def test_confidence_with_one_passage_and_with_the_same_manual_twice(app, empty, docs):
    (docs / "a.md").write_text("# Warranty\nThe warranty lasts 24 months.")
    await empty.ingest([docs])
    assert [(await empty.ask(question)).outcome for question in (WARRANTY, OFF_TOPIC)] == [
        "answered",
        "failure",
    ]

    once = (await app.ask(ENCODER)).confidence
    (docs / "a.md").write_text(
        (SAMPLE / "docs/servo-manual.md").read_text().replace("three seconds", "3 seconds")
    )
    await app.ingest([docs])
    assert (await app.ask(ENCODER)).confidence == pytest.approx(once, abs=0.15)


def test_a_large_matrix_finds_what_an_exact_scan_finds():
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(300, 100))
    vectors = unit(
        (topics[rng.integers(300, size=20_100)] + rng.normal(size=(20_100, 100)) + 2).astype(np.float32)
    )
    held = matrix.Matrix()
    for start in range(0, 20_000, 2500):
        held.add(range(start, start + 2500), vectors[start : start + 2500])
    held.remove(range(0, 20_000, 2))
    assert len(held) > matrix.SCANNED_WHOLE
    exact = [2 * np.argsort(-vectors[1:20_000:2] @ question)[:10] + 1 for question in vectors[20_000:]]
    found = [held.nearest(question, 10) for question in vectors[20_000:]]
    assert np.mean([len(set(a) & set(b)) for a, b in zip(exact, found, strict=True)]) >= 9.8


def test_searching_never_imports_torch(home):
    code = f"""
import asyncio, sys
from askloop import Askloop
async def main():
    async with Askloop({str(home)!r}) as app:
        assert (await app.ask({ENCODER!r})).answered
asyncio.run(main())
assert "torch" not in sys.modules and "onnxruntime" in sys.modules
"""
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


@pytest.mark.slow
async def test_the_export_agrees_with_the_original_on_real_passages(app):
    from askloop.kb.embed.original import OriginalModel

    texts = [hit.text for hit in await app.search(ENCODER, limit=30)]
    model = app.knowledge.model()
    assert (model.passages(texts) * OriginalModel(model.name, "cpu").passages(texts)).sum(axis=1).min() > 0.99


@pytest.mark.slow
async def test_a_reranker_takes_part_in_the_score(app):
    await app.assistants.update("default", options={"reranker": "cross-encoder/ms-marco-MiniLM-L6-v2"})
    top = (await app.ask("what voltage does the drive need")).sources[0]
    assert "Power supply" in top.location and top.rerank > 0


async def test_a_passage_about_another_of_the_kind_is_not_given_as_sure(empty, docs):
    (docs / "a.md").write_text("# Leave\nYou get 25 days of annual leave.\n# Paying\nYou can pay by PayPal.")
    await empty.ingest([docs])
    questions = [
        "How many days of annual leave do I get?",
        "How many days of sick leave do I get?",
        "Can I pay by Bitcoin?",
    ]
    assert [(await empty.ask(question)).outcome == "answered" for question in questions] == [
        True,
        False,
        False,
    ]
