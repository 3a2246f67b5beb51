"""HTML and EPUB, by way of Markdown."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from textwrap import indent
from typing import Any
from urllib.parse import unquote

from defusedxml.ElementTree import fromstring
from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

from askloop.kb.read.blocks import Block, Content, Unreadable, read_text
from askloop.kb.read.markdown import markdown_blocks
from askloop.kb.read.tables import Cell, unspanned

_OPTIONS = ConversionOptions(
    extract_metadata=False,
    escape_asterisks=True,
    escape_underscores=True,
    escape_misc=True,
    br_in_tables=True,
    compact_tables=True,
    preprocessing=PreprocessingOptions(remove_forms=False),  # some sites wrap the whole page in one
    exclude_selectors=[
        "nav",
        "svg",
        "footer",
        "select",
        "[role=navigation]",
        "[role=search]",
        "a[hreflang]",
        "#toc",
        ".toc",
    ],
)
# A list item that is nothing but a link to a page of the site: a menu, a sidebar, a table of contents.
_MENU_ITEM = re.compile(
    r"""(?mx) ^[ \t]* (?:[-*+]|\d+\.) [ ] \[ (?:[^\]\\\n]|\\.)* \]
    \( (?!<?\w+:) (?![^\s)]*\.(?!x?html?|php|aspx?)\w{2,4}[\s)])
    (?:[^\s()]|\(\S*?\))* (?:[ ]".*")? \) [ \t]*$"""
)


def read_html(path: Path) -> list[Content]:
    return [Content(_blocks(read_text(path)))]


def read_epub(path: Path) -> list[Content]:
    try:
        with zipfile.ZipFile(path) as book:
            if "META-INF/rights.xml" in book.namelist():
                raise Unreadable("protected by DRM")
            package = (
                fromstring(book.read("META-INF/container.xml"))
                .findall(".//{*}rootfile")[0]
                .attrib["full-path"]
            )
            contents = fromstring(book.read(package))
            items = {item.get("id"): item for item in contents.iterfind(".//{*}item")}
            chapters = [items[reference.get("idref")] for reference in contents.iterfind(".//{*}itemref")]
            pages = [
                book.read(
                    posixpath.normpath(
                        posixpath.join(posixpath.dirname(package), unquote(item.attrib["href"]))
                    )
                )
                for item in chapters
                if "nav" not in item.get("properties", "").split()
            ]
    except (zipfile.BadZipFile, KeyError, IndexError):
        raise Unreadable("corrupt, or not an EPUB file") from None
    return [Content(block for page in pages for block in _blocks(page.decode(errors="replace")))]


def _blocks(html: str) -> Iterator[Block]:
    html = re.sub(r"(?i)(?<=\d)<sup>(?=[-−]?\d)", "^<sup>", html)  # or 10³ would read as 103
    # 0 spans all the rows left, but the converter takes it for 1.
    html = re.sub(r"""(?i)(<t[dh]\b[^<>]*\srowspan=["']?)0\b""", r"\g<1>65534", html)
    page = convert(html, replace(_OPTIONS, include_document_structure="rowspan" in html.lower()))
    markdown = _MENU_ITEM.sub("", _with_spans_filled(page.content or "", page.tables))
    return (replace(block, place="") for block in markdown_blocks(markdown))  # those lines are not the file's


def _with_spans_filled(markdown: str, tables: list[Any]) -> str:
    """The converter's Markdown has a cell in the first of its rows alone."""
    spanned = {
        _lines(table.markdown): table.grid
        for table in tables
        if any(cell.row_span > 1 for cell in table.grid.cells)
    }

    def filled(table: re.Match[str]) -> str:
        grid = spanned.get(_lines(table[0]))
        return indent(_as_markdown(grid), table[1]) if grid else table[0]

    return re.sub(r"(?m)^( *)\|.*(?:\n *\|.*)+", filled, markdown)


def _lines(table: str) -> tuple[str, ...]:
    return tuple(re.findall(r"(?m)^ *(\|.*)", table))


def _as_markdown(grid: Any) -> str:
    rows: list[list[Cell]] = [[] for _ in range(grid.rows)]
    for cell in grid.cells:
        rows[cell.row].append(Cell(re.sub(r"(?<!\\)\|", r"\\|", cell.content), cell.row_span, cell.col_span))
    header, *body = (texts for own, texts in zip(rows, unspanned(rows), strict=True) if own)
    width = max(map(len, [header, *body]))
    header += [""] * (width - len(header))
    return "\n".join(f"| {' | '.join(texts)} |" for texts in [header, ["---"] * width, *body])
