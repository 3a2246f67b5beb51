"""The question bank: JSON Lines, or a sheet that a team already keeps."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, NonNegativeInt, ValidationError

from askloop.config.errors import AskloopError, explain
from askloop.kb.read.blocks import Unreadable
from askloop.kb.read.plain import json_lines
from askloop.kb.read.tables import HEADER_WITHIN, column_name
from askloop.kb.text import clean, digest, fold

# The names that each field goes by, as `column_name` gives them.
NAMES = {
    "question": "question questions q query text 问题 提问",
    "level": "level difficulty 级别 等级 难度",
    "tags": "tags tag category topic 标签 分类",
    "assistant": "assistant 助手",
    "keywords": "keywords keyword expectedkeywords 关键词 关键字 期望关键词",
    "document": "document expecteddocument expectedsource source 文档 来源 期望文档",
    "reference": "reference referenceanswer expectedanswer answer 答案 参考答案 标准答案",
    "forbidden": "forbidden forbiddenterms forbiddenkeywords 禁用词 禁止词",
    "decline": "decline mustdecline 拒答 必须拒答",
    "min_length": "minlength minimumlength 最小长度",
    "draft": "draft 草稿",
}
FIELDS = {name: field for field, names in NAMES.items() for name in names.split()}


def _words(value: object) -> object:
    if isinstance(value, list):
        return [word for word in value if word != ""]
    return [
        word.strip() for word in re.split(r"[;，；、|\n]|,(?!(?<=\d,)\d{3}\b)", str(value)) if word.strip()
    ]


def _flag(value: object) -> object:
    return {"是": True, "x": True, "否": False}.get(fold(value), value) if isinstance(value, str) else value


Words = Annotated[list[str], BeforeValidator(_words)]
Flag = Annotated[bool, BeforeValidator(_flag)]


class Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    question: str
    level: Annotated[str, BeforeValidator(lambda level: fold(str(level)).upper())] = ""
    tags: Words = []
    assistant: str = "default"
    keywords: Words = []
    document: str = ""
    reference: str = ""
    forbidden: Words = []
    decline: Flag = False
    min_length: NonNegativeInt | None = None
    draft: Flag = False

    @property
    def key(self) -> str:
        return digest(self.assistant, self.question)


def usual_banks(default: Path) -> list[Path]:
    """Where the bank is looked for when the settings name none."""
    return [default.with_suffix(suffix) for suffix in (".jsonl", ".csv", ".xlsx")]


def find_bank(default: Path, chosen: Path | None) -> Path | None:
    if chosen:
        return default.parent / chosen.expanduser()
    found = [path for path in usual_banks(default) if path.exists() and path.stat().st_size]
    if len(found) > 1:
        raise AskloopError(f"Both {found[0].name} and {found[1].name} could be the bank. Set audit.bank.")
    return found[0] if found else None


def read_bank(path: Path) -> tuple[list[Entry], list[str]]:
    """Its entries, drafts included, and the names of the fields that mean nothing to askloop."""
    entries, ignored = [], set()
    try:
        rows = (
            ((f"line {n}", row) for n, row in json_lines(path))
            if path.suffix.lower() == ".jsonl"
            else _rows(path)
        )
        for place, row in rows:
            row = {
                key: clean(value).strip() if isinstance(value, str) else value for key, value in row.items()
            }
            given = {key: value for key, value in row.items() if value not in ("", None)}
            ignored |= {
                key
                for key in given
                if column_name(key) not in (*FIELDS, "id", "") and not key.startswith("_")
            }
            try:
                entries.append(
                    Entry(
                        **{
                            FIELDS[name]: v
                            for key, v in given.items()
                            if (name := column_name(key)) in FIELDS
                        }
                    )
                )
            except ValidationError as error:
                raise Unreadable(f"{place}: {explain(error)}") from None
    except (Unreadable, OSError) as error:
        raise AskloopError(
            f"Cannot read the bank {path}: {getattr(error, 'strerror', None) or error}."
        ) from None
    return entries, sorted(ignored)


def _rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    from askloop.kb.read.sheets import sheets  # its libraries are slow to import

    headed = False
    for name, rows in sheets(path):
        headers = (
            i
            for i, (_, cells) in enumerate(rows[:HEADER_WITHIN])
            if "question" in map(FIELDS.get, map(column_name, cells))
        )
        if (at := next(headers, None)) is None:
            continue
        headed, header = True, rows[at][1]
        for place, cells in rows[at + 1 :]:
            if any(map(str.strip, cells[len(header) :])):
                raise Unreadable(f"{name} {place} has more cells than the header".strip())
            if any(map(str.strip, cells)) and cells != header:
                yield f"{name} {place}".strip(), dict(zip(header, cells, strict=False))
    if not headed:
        raise Unreadable('no column is named "question" or "问题"')
