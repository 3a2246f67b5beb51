"""Error codes, part numbers and constants: to a model, ALM-1017 and ALM-1018 mean the same."""

import re
from dataclasses import dataclass
from functools import cached_property

from askloop.kb.text import fold

_DASH = "-‐‑–_"
_CODE = re.compile(
    rf"""(?<![a-z0-9])(?:
          [a-z][a-z0-9]*(?:_[a-z0-9]+)+             # max_retries
        | 0x[0-9a-f]+
        | [a-z]+[{_DASH}.]?\d+(?:[{_DASH}]?[a-z]*\d+)*[a-z]?  # alm-1017, e204, sd-200-4a
        | \d{{3,}}
    )(?![a-z0-9])""",
    re.VERBOSE,
)
_GAP = rf"(?:[{_DASH}.]|(?: ?-)?\s{{1,2}})?"  # a PDF may draw underscores, and wrap a name anywhere


@dataclass(frozen=True)
class Code:
    """Its methods take folded text."""

    parts: tuple[str, ...]

    @property
    def is_number(self) -> bool:
        return len(self.parts) == 1

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        before = r"\d" if self.is_number else "[a-z0-9_]"
        after = r"\d" if self.parts[-1].isdigit() else "[a-z0-9_]"
        return re.compile(f"(?<!{before}){_GAP.join(self.parts)}(?!{after})")

    def is_in(self, text: str) -> bool:
        # The plain test spares compiling a pattern for most codes.
        return all(part in text for part in self.parts) and bool(self._pattern.search(text))

    def defined_at(self, text: str) -> int | None:
        """The number of a line that starts with it. Elsewhere, a table only mentions it."""
        for match in self._pattern.finditer(text):
            if not re.search(r"[^\W\d] ", text[text.rfind("\n", 0, match.start()) + 1 : match.start()]):
                return text.count("\n", 0, match.start())
        return None

    def is_mistaken_for_one_in(self, text: str) -> bool:
        """Whether the text lacks this code but holds a neighbour of it."""
        first, last = self.parts[0], self.parts[-1]
        if self.is_number:
            half = (len(last) + 1) // 2
            neighbour = rf"[a-z][{_DASH}]?{last[:half]}\d{{{len(last) - half}}}(?!\d)"
        elif self.parts[1].isdigit():
            neighbour = rf"(?<![a-z]){first}[{_DASH}.]?\d"
        else:
            neighbour = rf"(?<![a-z]){first}(?:_|{_GAP}{self.parts[1]}{_GAP})[a-z0-9]"
        return not self.is_in(text) and bool(re.search(neighbour, text))


def codes(text: str) -> list[Code]:
    return [Code(tuple(re.findall(r"\d+|[a-z]+", code))) for code in dict.fromkeys(_CODE.findall(fold(text)))]


def codes_differ(first: str, second: str) -> bool:
    """Whether each names a code that the other lacks."""
    return all(
        any(not code.is_in(fold(other)) for code in codes(one))
        for one, other in ((first, second), (second, first))
    )
