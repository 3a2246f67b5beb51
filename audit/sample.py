"""Picks the day's questions for a full check."""

from collections import defaultdict
from datetime import date
from itertools import zip_longest

from askloop.audit.bank import Entry

OTHER_LEVELS = 2  # a day, for each level that the settings do not name


def sample(entries: list[Entry], quotas: dict[str, int], day: date) -> list[Entry]:
    """The same for the same day. Successive days walk round each level, so every question comes up."""
    quotas = {level.upper(): quota for level, quota in quotas.items()}
    named = any(entry.level in quotas for entry in entries)
    levels = defaultdict(list)
    for entry in entries:
        levels[entry.level if named else ""].append(entry)

    chosen = []
    for level, members in sorted(levels.items()):
        quota = min(quotas.get(level, OTHER_LEVELS) if named else sum(quotas.values()), len(members))
        ring = _spread(members)
        chosen += [ring[(day.toordinal() * quota + i) % len(ring)] for i in range(quota)]
    return chosen


def _spread(entries: list[Entry]) -> list[Entry]:
    """An order in which neighbours have different tags, whatever the order of the file."""
    by_tag = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.key):
        by_tag[entry.tags[0] if entry.tags else ""].append(entry)
    return [entry for row in zip_longest(*(by_tag[tag] for tag in sorted(by_tag))) for entry in row if entry]
