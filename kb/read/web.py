"""HTML and EPUB, by way of Markdown."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from defusedxml.ElementTree import fromstring
from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

from askloop.kb.read.blocks import Block, Content, Unreadable, read_text
from askloop.kb.read.markdown import markdown_blocks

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
    markdown = _MENU_ITEM.sub("", convert(html, _OPTIONS).content or "")
    return (replace(block, place="") for block in markdown_blocks(markdown))  # those lines are not the file's
