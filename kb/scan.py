"""Lists the files to ingest below a path."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from askloop.kb.text import clean


@dataclass
class Scan:
    files: dict[Path, str] = field(default_factory=dict)  # each file's name in the KB
    problems: dict[str, str] = field(default_factory=dict)
    unlisted: list[Path] = field(default_factory=list)  # folders whose files may well still be there


def scan(root: Path) -> Scan:
    """`root` is a resolved path. Hidden files are skipped, and no link leads out of it."""
    found = Scan()
    if root.is_file():
        found.files[root] = root.name
        return found

    def name(path: Path) -> str:
        return path.relative_to(root).as_posix()

    def cannot_list(error: OSError) -> None:
        found.unlisted.append(Path(error.filename))
        found.problems[clean(error.filename)] = f"cannot be listed: {error.strerror}"

    for folder, folders, files in os.walk(root, onerror=cannot_list):
        folders[:] = sorted(filter(_visible, folders))
        for path in (Path(folder, entry) for entry in [*folders, *sorted(filter(_visible, files))]):
            if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
                found.problems[clean(name(path))] = "a link that leads out of the folder"
            elif clean(name(path)) != name(path):
                found.problems[clean(name(path))] = "its name is not valid text; rename it"
            elif path.is_file():
                found.files[path] = name(path)
    if not found.files and not found.unlisted:
        # An unmounted volume looks like an empty folder.
        found.unlisted.append(root)
        found.problems[str(root)] = "holds no files, so nothing was added or removed"
    return found


def _visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and name.lower() not in ("thumbs.db", "desktop.ini", "__macosx")
