from hypothesis import given
from hypothesis import strategies as st

from askloop.kb.read.blocks import Block
from askloop.kb.read.split import SIZE, split
from askloop.kb.text import sentences, width

PIECES = ["Word ", "a sentence ends. ", "汉字", "句子结束。", "\n", "x" * 300, "e.g. ", "3.14 "]
prose = st.lists(st.sampled_from(PIECES), max_size=300).map("".join)
blocks = st.lists(
    st.builds(
        Block,
        prose,
        st.sampled_from(["text", "text", "code", "entry"]),
        st.sampled_from(["page 1", "page 2"]),
    )
    | st.builds(Block, st.sampled_from(["Setup", "接线"]), st.just("heading"), level=st.integers(1, 3)),
    max_size=8,
)


def squeezed(texts):
    return "".join("".join(texts).split())


@given(prose)
def test_sentences_join_back_into_the_text(text):
    assert "".join(sentences(text)) == text


@given(st.lists(prose, max_size=5))
def test_prose_is_kept_whole_in_order_and_within_the_size(paragraphs):
    chunks = split(Block(text) for text in paragraphs)
    assert squeezed(chunk.body for chunk in chunks) == squeezed(paragraphs)
    assert all(0 < width(chunk.body) <= SIZE for chunk in chunks)


@given(blocks)
def test_code_and_entries_stay_whole_on_their_page_and_no_heading_is_lost(blocks):
    chunks = split(blocks)
    for block in blocks:
        if block.kind == "heading":
            assert any(block.text in chunk.heading for chunk in chunks)
        elif block.kind != "text" and block.text.strip():
            assert any(block.text.strip() in chunk.body and chunk.place == block.place for chunk in chunks)
