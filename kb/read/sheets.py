"""CSV, TSV and Excel."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import office_oxide
from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from askloop.kb.read.blocks import Block, Content, Unreadable, read_text
from askloop.kb.read.tables import Row, table

Sheet = tuple[str, list[Row]]  # its name and its rows


def read_sheets(path: Path) -> list[Content]:
    blocks: list[Block] = []
    for name, rows in sheets(path):
        if entries := list(table(rows)):
            blocks += [Block(name, "heading", level=1), *entries]
    return [Content(blocks)]


def sheets(path: Path) -> list[Sheet]:
    return (
        [("", _delimited(read_text(path)))]
        if path.suffix.lower() in (".csv", ".tsv")
        else list(_workbook(path))
    )


def _delimited(text: str) -> list[Row]:
    csv.field_size_limit(2**31 - 1)

    def parse(delimiter: str, strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)

    def regularity(delimiter: str) -> int:
        widths = Counter(len(row) for row in islice(parse(delimiter), 100) if len(row) > 1)
        return max(widths.values(), default=0)

    delimiter = max("\t;,|", key=regularity)
    if 2 * regularity(delimiter) < sum(map(any, islice(parse(delimiter), 100))) - 2:
        delimiter = "\0"  # one column, with some commas in its text
    try:
        for _ in parse(delimiter, strict=True):
            pass
    except csv.Error as error:
        if "end of data" in str(error):  # all that follows the quote would become one cell
            raise Unreadable("a quoted cell is never closed") from None
    rows = [(f"row {number}", cells) for number, cells in enumerate(parse(delimiter), 1)]
    return rows[1:] if re.match(r'"?sep=."?\n', text) else rows


def _workbook(path: Path) -> Iterator[Sheet]:
    """calamine gives every row, with its number. office-oxide gives numbers and dates as Excel shows them."""
    try:
        with path.open("rb") as file:  # not by path: the extension may be the wrong one of the two
            book = CalamineWorkbook.from_filelike(file)
    except PasswordError:
        raise Unreadable("password-protected") from None
    except CalamineError:
        raise Unreadable("corrupt, or not an Excel file") from None
    shown = _as_shown(path)
    for about in book.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible or about.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
        top, left = sheet.start or (0, 0)
        rows = {
            n: row for n, row in enumerate(sheet.to_python(), top) if any(str(value).strip() for value in row)
        }
        formatted = shown.get(about.name, [])
        formatted = formatted if len(formatted) == len(rows) else [[]] * len(rows)
        grid = {n: _cells(row, texts) for (n, row), texts in zip(rows.items(), formatted, strict=True)}
        for (first, column), (last, _) in sheet.merged_cell_ranges or ():
            # It belongs to each row that it spans.
            for n in range(first + 1, min(last, max(grid, default=0)) + 1):
                if n in grid and first in grid and 0 <= column - left < len(grid[n]):
                    grid[n][column - left] = grid[first][column - left]
        yield about.name, [(f"row {n + 1}", cells) for n, cells in grid.items()]


def _as_shown(path: Path) -> dict[str, list[list[str]]]:
    """Each sheet's rows, without empty rows or cells. From Markdown, since its other forms stop at 10,000."""
    shown: dict[str, list[list[str]]] = {}
    rows: list[list[str]] = []
    for line in office_oxide.to_markdown(path).split("\n"):
        cells = [re.sub(r"\\(.)", r"\1", cell).strip() for cell in re.findall(r"(?:\\.|[^|\\])+", line)]
        if line.startswith("## "):
            rows = shown.setdefault("|".join(cells)[3:], [])
        elif line.startswith("|") and set(cells) - {"", "---"}:
            rows.append([cell for cell in cells if cell])
    return shown


def _cells(values: Sequence[object], shown: list[str]) -> list[str]:
    cells = [str(value).removesuffix(".0") if isinstance(value, float) else str(value) for value in values]
    filled = [column for column, cell in enumerate(cells) if cell.strip()]
    if len(filled) == len(shown):
        for column, text in zip(filled, shown, strict=True):
            if not isinstance(values[column], str):
                cells[column] = text
    return cells
