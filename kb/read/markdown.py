"""Markdown. Its markup is dropped, but for code, list markers and the addresses of links."""

import re
from collections.abc import Iterator
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from askloop.kb.read.blocks import Block, Content, fenced, linked, read_text
from askloop.kb.read.tables import table

_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n)(?:.*\n)*?---\n")
_TAG = re.compile(r"(?s)<!--.*?-->|</?(?:a|b|i|p|div|span|img|sub|sup|kbd|details|summary)\b[^>]*>")


def read_markdown(path: Path) -> list[Content]:
    text = _FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), read_text(path))
    return [Content(markdown_blocks(text))]


def markdown_blocks(text: str) -> Iterator[Block]:
    parser = MarkdownIt("commonmark").enable("table")
    for node in Node(parser.parse(text)).children:
        if node.type == "heading":
            yield Block(_inline(node.children[0]), "heading", _place(node), level=int(node.tag[1]))
        elif node.type == "table":
            rows = (row for part in node.children for row in part.children)
            yield from table((_place(row), [_inline(cell) for cell in row.children]) for row in rows)
        else:
            body = _body(node)
            yield Block(body, "code" if "```" in body else "text", _place(node))


def _place(node: Node) -> str:
    return f"line {node.map[0] + 1}" if node.map else ""


def _body(node: Node) -> str:
    match node.type:
        case "fence" | "code_block":
            return fenced(node.content.removesuffix("\n"), node.info)
        case "bullet_list" | "ordered_list":
            items = []
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                marker = f"{number}. " if node.type == "ordered_list" else "- "
                if body := _body(item):
                    items.append(marker + (body if "```" in body else body.replace("\n", "\n  ")))
            return "\n".join(items)
        case "tr":
            return " | ".join(map(_inline, node.children))
        case "html_block":
            return _TAG.sub("", node.content).strip()
        case "inline":
            return "" if _is_contents_entry(node) else _inline(node)
    return "\n".join(filter(None, map(_body, node.children)))


def _is_contents_entry(line: Node) -> bool:
    """Nothing but links to places in the same page."""
    parts = [part for part in line.children if part.type != "text" or part.content.strip(" .|0123456789")]
    return bool(parts) and all(str(part.attrs.get("href", "")).startswith("#") for part in parts)


def _inline(node: Node) -> str:
    text = ""
    for part in node.children:
        inner = _inline(part)
        match part.type:
            case "softbreak":
                text += " "
            case "hardbreak":
                text += "\n"
            case "html_inline":  # other tags are placeholders, such as <token>
                text += "\n" if part.content.startswith("<br") else _TAG.sub("", part.content)
            case "code_inline":
                text += f"`{part.content}`"
            case "link":
                text += linked(inner, str(part.attrs["href"]))
            case "em" | "strong":
                # 2*3*4 and __init__ were not meant as emphasis.
                literal = part.markup == "__" or (text[-1:].isascii() and text[-1:].isalnum())
                text += f"{part.markup}{inner}{part.markup}" if literal else inner
            case _:
                text += inner if part.children else part.content
    return text
