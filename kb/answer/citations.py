"""Checks a model's citations against the passages that it was given."""

import re

from askloop.config.language import say
from askloop.kb.search.hits import Hit

# Code is matched first, so that an index in it is not taken for a citation.
_MARK = re.compile(
    r"(?s)```.*?(?:```|\Z)|`[^`\n]*`|(?P<before>[A-Za-z_]*| )\[(?P<numbers>\d{1,3}(?:, ?\d{1,3})*)\]"
)


def check_citations(text: str, supplied: list[Hit]) -> tuple[str, list[int]]:
    """The text without marks that point nowhere, and the numbers of the passages that it cites."""
    cited: set[int] = set()

    def check(mark: re.Match[str]) -> str:
        if not mark["numbers"] or (mark["before"].strip() and any(mark[0] in hit.text for hit in supplied)):
            return mark[0]
        valid = [n for n in map(int, mark["numbers"].split(",")) if 1 <= n <= len(supplied)]
        cited.update(valid)
        return mark["before"] + "".join(f"[{n}]" for n in valid) if valid else mark["before"].strip()

    return _MARK.sub(check, text), sorted(cited)


def source_lines(hits: list[Hit], numbers: list[int], language: str) -> str:
    if not numbers:
        return say(language, "source", source=hits[0].citation(language))
    return "\n".join(
        [say(language, "sources"), *(f"[{n}] {hits[n - 1].citation(language)}" for n in numbers)]
    )
