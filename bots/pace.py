"""Keeps one user from flooding the bot."""

from collections import deque


class Pace:
    """Counts each user's questions over the last minute, by when they were asked."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._asked: dict[str, deque[float]] = {}
        self._told: dict[str, float] = {}

    def allows(self, user: str, at: float) -> bool:
        times = self._asked.pop(user, None) or deque(maxlen=self.limit)
        while self._asked and self._asked[idle := next(iter(self._asked))][-1] < at - 60:
            del self._asked[idle]
            self._told.pop(idle, None)
        self._asked[user] = times
        if allowed := len(times) < self.limit or times[0] <= at - 60:
            times.append(at)
        return allowed

    def is_due_a_word(self, user: str, at: float) -> bool:
        """A flood must not be answered with a flood."""
        if due := self._told.get(user, 0) <= at - 10:
            self._told[user] = at
        return due
