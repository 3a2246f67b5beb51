"""Accounts for the console and the API. Passwords and tokens are stored only as hashes."""

import hashlib
import secrets
import threading
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Literal

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import bindparam, func
from sqlmodel import Session, col, delete, select

from askloop.config.errors import AskloopError, Conflict, NotFound, Refusal
from askloop.kb.library import checked_name
from askloop.store.database import Database
from askloop.store.statements import Row, Statement
from askloop.store.tables import Account, FailedLogin, Token, now
from askloop.store.threads import lookup, threaded

ROLES = ("asker", "moderator", "admin")  # each may do all that those before it may
SHORTEST_PASSWORD = 8
LIFETIMES = {"login": timedelta(days=14), "setup": timedelta(days=1)}
ATTEMPTS_WITHIN = timedelta(minutes=15)
MOST_ATTEMPTS = {"name": 5, "address": 30}

Kind = Literal["key", "login"]

# A setup token has no account.
_VALID = Statement(
    select(Account.id, Account.name, Account.role)
    .select_from(Token)
    .outerjoin(Account)
    .where(Token.digest == bindparam("digest"), Token.kind == bindparam("kind"))
    .where(col(Token.expires).is_(None) | (col(Token.expires) > bindparam("now")))
)


class Throttled(Refusal):
    pass


@dataclass
class User:
    id: int
    name: str
    role: str
    keys: list[int] = field(default_factory=list)

    @property
    def asker(self) -> str:
        """Their name on exchanges, votes and decisions."""
        return f"web:{self.name}"

    def may_act_as(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


class Accounts:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._hasher = PasswordHasher()
        self._hashing = threading.Semaphore(2)  # each hash takes 64 MB

    @threaded
    def add(self, name: str, role: str, password: str, setup_token: str | None = None) -> None:
        """With a `setup_token`, it works only if that is valid, and uses it up."""
        if role not in ROLES:
            raise AskloopError(f"The role must be one of {', '.join(ROLES)}.")
        if setup_token is not None and not (self._is_setup_token(setup_token) and password):
            raise Refusal("bad_setup_link" if password else "short_password", length=SHORTEST_PASSWORD)
        account = Account(name=checked_name(name), role=role, password=self._hash(password))
        with self._db.write() as session:
            if session.exec(select(Account).filter_by(name=name)).first():
                raise Conflict("name_taken", name=name)
            spent = session.exec(delete(Token).filter_by(kind="setup")).rowcount if role == "admin" else 0
            if setup_token is not None and not spent:
                raise Refusal("bad_setup_link")
            session.add(account)

    @threaded
    def setup_token(self) -> str | None:
        """A one-time token for creating the first admin. None once there is one."""
        with self._db.write() as session:
            return (
                None
                if session.exec(select(Account).filter_by(role="admin")).first()
                else _issue(session, None, "setup")
            )

    @threaded
    def is_setup_token(self, token: str) -> bool:
        return self._is_setup_token(token)

    @threaded
    def set_password(self, name: str, password: str) -> None:
        hashed = self._hash(password)
        with self._db.write() as session:
            account = _find(session, name)
            account.password = hashed
            session.exec(delete(Token).filter_by(account_id=account.id, kind="login"))

    @threaded
    def remove(self, name: str) -> None:
        with self._db.write() as session:
            session.delete(_find(session, name))

    @threaded
    def all(self) -> list[User]:
        with self._db.read() as session:
            keys = session.exec(select(Token.account_id, Token.id).filter_by(kind="key")).all()
            accounts = session.exec(select(Account).order_by(Account.name))
            return [User(a.id, a.name, a.role, [id for owner, id in keys if owner == a.id]) for a in accounts]

    @threaded
    def issue(self, name: str, kind: Kind) -> str:
        with self._db.write() as session:
            return _issue(session, _find(session, name).id, kind)

    @threaded
    def revoke(self, name: str, key: int | None = None) -> int:
        with self._db.write() as session:
            theirs = delete(Token).filter_by(account_id=_find(session, name).id)
            return session.exec(theirs if key is None else theirs.filter_by(id=key)).rowcount

    @threaded
    def log_in(self, name: str, password: str, address: str) -> str:
        who = {"name": _digest(name), "address": address}  # hashed: people type passwords into the name field
        with self._db.write() as session:
            session.exec(delete(FailedLogin).where(col(FailedLogin.at) < now() - ATTEMPTS_WITHIN))
            for key, most in MOST_ATTEMPTS.items():
                if (
                    session.exec(
                        select(func.count()).select_from(FailedLogin).filter_by(**{key: who[key]})
                    ).one()
                    >= most
                ):
                    raise Throttled("too_many_logins")
            # Before the check, so that attempts in parallel count too.
            session.add(FailedLogin(name=who["name"], address=address))
            account = (
                session.exec(select(Account).filter_by(name=name)).first() if name.isprintable() else None
            )
        try:
            with self._hashing:  # an unknown name takes as long as a known one
                self._hasher.verify(
                    (account and account.password) or self._decoy, password.encode(errors="replace")
                )
        except VerificationError:
            raise Refusal("wrong_login") from None
        assert account
        with self._db.write() as session:
            session.exec(delete(FailedLogin).filter_by(name=who["name"]))
            return _issue(session, account.id, "login")

    @threaded
    def log_out(self, token: str) -> None:
        with self._db.write() as session:
            session.exec(delete(Token).filter_by(digest=_digest(token), kind="login"))

    @lookup
    def identify(self, token: str, kind: Kind) -> User | None:
        row = self._valid(token, kind)
        return User(row.id, row.name, row.role) if row else None

    @cached_property
    def _decoy(self) -> str:
        return self._hasher.hash(secrets.token_hex())

    def _is_setup_token(self, token: str) -> bool:
        return self._valid(token, "setup") is not None

    def _valid(self, token: str, kind: str) -> Row | None:
        return _VALID.first(self._db.engine, digest=_digest(token), kind=kind, now=now())

    def _hash(self, password: str) -> str:
        if 0 < len(password) < SHORTEST_PASSWORD:
            raise Refusal("short_password", length=SHORTEST_PASSWORD)
        with self._hashing:
            return password and self._hasher.hash(password.encode(errors="replace"))


def _find(session: Session, name: str) -> Account:
    if not (account := session.exec(select(Account).filter_by(name=name)).first()):
        raise NotFound("no_account", name=name)
    return account


def _issue(session: Session, account_id: int | None, kind: str) -> str:
    token = f"askloop_{secrets.token_urlsafe(32)}"
    session.exec(delete(Token).where(col(Token.expires) < now()))
    expires = now() + LIFETIMES[kind] if kind in LIFETIMES else None
    session.add(Token(account_id=account_id, kind=kind, digest=_digest(token), expires=expires))
    return token


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
