"""Wires the review parts together."""

from askloop.config.home import Home
from askloop.kb.knowledge import Knowledge
from askloop.review.cases import Cases
from askloop.review.decisions import Decisions
from askloop.review.exchanges import Exchanges
from askloop.review.files import Files
from askloop.review.filing import Filing
from askloop.review.retention import Retention
from askloop.review.upkeep import Upkeep
from askloop.review.votes import Votes
from askloop.store.database import Database


class Desk:
    def __init__(self, db: Database, home: Home, knowledge: Knowledge) -> None:
        self.filing = Filing()
        self.exchanges = Exchanges(db, knowledge, self.filing)
        self.votes = Votes(db, knowledge, self.filing)
        self.cases = Cases(db)
        self.decisions = Decisions(db)
        self.upkeep = Upkeep(db, knowledge, self.filing)
        self.retention = Retention(db)
        self.files = Files(db, home.reports)
