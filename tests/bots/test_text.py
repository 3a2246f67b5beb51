"""Properties of splitting, rendering and the vote and command parsers."""

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from askloop.bots.conversation import NAMES, _command
from askloop.bots.markup import Span, markdown, parse, plain, split, utf16_length
from askloop.bots.votewords import VoteParser
from askloop.config.settings import VoteWords

PIECES = [
    "word",
    " ",
    "\n",
    "\n\n",
    "。",
    "汉字",
    "👨‍👩‍👧",
    "👍🏽",
    "e\u0301",
    "\n```\n",
    "`",
    "*",
    "_",
    "<b>",
    "&amp;",
    "#",
    "\\",
]
texts = st.lists(st.sampled_from(PIECES), max_size=150).map("".join)
SIZES = [lambda s: len(plain(s)), lambda s: utf16_length(plain(s)), lambda s: len(markdown(s).encode())]
WORDS = VoteWords()
PARSER = VoteParser(WORDS)


def visible(spans):
    return [(c, span.code) for span in spans for c in regex.findall(r"\X", span.text) if c.strip()]


@given(texts, st.integers(60, 200), st.sampled_from(SIZES))
def test_parts_fit_and_keep_every_character_whole_and_code_as_code(text, limit, size):
    parts = list(split(text, limit, size))
    assert all(0 < size(part) <= limit for part in parts)
    assert [c for part in parts for c in visible(part)] == visible(parse(text))


@given(
    st.lists(st.sampled_from([*PIECES[:1], *PIECES[4:], " ", "[a](b)", "~~", "![", "|"]), min_size=1).map(
        "".join
    )
)
def test_escaped_text_renders_as_itself(text):
    tokens = MarkdownIt().enable("strikethrough").parse(markdown([Span(text.strip())]))
    inline = [child for token in tokens if token.type == "inline" for child in token.children]
    assert {token.type for token in inline} <= {"text", "softbreak", "hardbreak"}
    assert "".join("".join(token.content for token in inline).split()) == "".join(text.split())


@given(texts)
def test_code_cannot_leave_its_fence(code):
    [token] = MarkdownIt().parse(markdown([Span(code, code=True)]))
    assert (token.type, token.content) == ("fence", code + "\n")


def full_width(text):
    return "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in text)


@given(
    st.sampled_from(
        [
            (word, good)
            for words, good in ((WORDS.good, True), (WORDS.bad, False), (WORDS.withdraw, None))
            for word in words
        ]
    ),
    st.sampled_from([str, str.upper, str.title, full_width]),
    st.sampled_from(["", " ", "@ask_bot ", "<@U123> ", "“", "("]),
    st.sampled_from(["", "!", "。", "！！", " @ask_bot", "...", "~", ")"]),
)
def test_a_vote_word_counts_however_it_is_dressed(vote, style, before, after):
    assert PARSER.parse(before + style(vote[0]) + after) == (vote[1], "")


@given(
    st.sampled_from(WORDS.good[:9] + WORDS.bad[:10]),
    st.from_regex(r"[a-z]{12,20}( [a-z0-9]{1,9}){0,5}\??", fullmatch=True),
)
def test_a_vote_word_that_opens_a_sentence_is_no_vote(word, rest):
    assert PARSER.parse(f"{word} {rest}") is None


@pytest.mark.parametrize(
    ("text", "vote"),
    [
        ("bad: the link is dead", (False, "the link is dead")),
        ("差，链接失效", (False, "链接失效")),
        ("👎 Too Long", (False, "Too Long")),
        ("👍🏽👍🏽", (True, "")),
        ("good, thanks!", (True, "")),
        ("Good, that worked", (True, "")),
        ("bad: mail help@example.com", (False, "mail help@example.com")),
        ("wrong, how do I reset the encoder", None),
        ("bad gateway 502", None),
        ("good morning", None),
        ("good, and how do I reset it?", None),
        ("bad, and how do I reset it?", None),
        ("好像不能开机", None),
        ("bad.txt is missing", None),
        ("good 👎", None),
    ],
)
def test_examples(text, vote):
    assert PARSER.parse(text) == vote


def test_the_words_are_a_setting():
    parser = VoteParser(VoteWords(good=["Prima"], bad=[]))
    assert [parser.parse(text) for text in ("prima!", "good", "bad")] == [(True, ""), None, None]


@given(st.text(max_size=80), st.sampled_from(["message", "slash"]))
def test_any_text_parses_and_only_known_commands_run_unaddressed(text, kind):
    vote, command = PARSER.parse(text), _command(kind, text, addressed=False)
    assert vote is None or vote.reason in text
    assert command is None or command[0] in NAMES
