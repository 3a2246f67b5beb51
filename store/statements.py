"""SQL for the path of every question.

SQLAlchemy takes several times as long to run a small statement as SQLite does, and a question runs twenty.
So on SQLite these are compiled once and handed to the driver. On PostgreSQL they run as any other does.
"""

import sqlite3
from collections import namedtuple
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from sqlalchemy import ARRAY, JSON, Connection, Dialect, Engine, FunctionElement, bindparam, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.compiler import compiles
from sqlmodel import Session, SQLModel

T = TypeVar("T", bound=SQLModel)
Row = Any  # it has an attribute for each column, and belongs to no session
Source = Engine | Connection | Session


class Statement:
    def __init__(self, statement: Any) -> None:
        self._statement = statement
        self._compiled: _Compiled | None = None

    def first(self, source: Source, /, **values: Any) -> Row | None:
        return next(iter(self.run(source, **values)), None)

    def run(self, source: Source, /, **values: Any) -> list[Row]:
        """A write needs the session of `Database.write`. It does not flush that session's objects."""
        bind: Any = source.bind if isinstance(source, Session) else source
        try:
            if isinstance(bind, Connection):
                return self._run(bind, values)
            with bind.connect() as connection:
                return self._run(connection, values)
        except sqlite3.Error as error:
            raise DBAPIError.instance(None, None, error, sqlite3.Error) from None

    def _run(self, connection: Connection, values: dict[str, Any]) -> list[Any]:
        if connection.dialect.name != "sqlite":
            result = connection.execute(self._statement, values)
            return list(result) if result.returns_rows else []
        self._compiled = self._compiled or _Compiled(self._statement, connection.dialect)
        return self._compiled.run(connection.connection.dbapi_connection, values)


class _Compiled:
    def __init__(self, statement: Any, dialect: Dialect) -> None:
        compiled = statement.compile(dialect=dialect)
        assert not compiled.post_compile_params, "use `Among` in place of `in_`"
        binds = {name: compiled.binds[name] for name in compiled.positiontup}
        columns = statement.exported_columns
        self._sql = compiled.string
        self._constants = {name: bind.value for name, bind in binds.items() if not bind.required}
        self._encoders = [
            (name, binds[name].type.dialect_impl(dialect).bind_processor(dialect))
            for name in compiled.positiontup
        ]
        self._decoders = [c.type.dialect_impl(dialect).result_processor(dialect, None) for c in columns]
        self._row: Any = namedtuple("Row", columns.keys())  # type: ignore[misc]

    def run(self, connection: Any, values: dict[str, Any]) -> list[Any]:
        values = self._constants | values
        arguments = [encode(values[name]) if encode else values[name] for name, encode in self._encoders]
        rows = connection.execute(self._sql, arguments).fetchall()
        return list(map(self._row._make, map(self._decoded, rows) if any(self._decoders) else rows))

    def _decoded(self, row: tuple[Any, ...]) -> list[Any]:
        return [decode(value) if decode else value for decode, value in zip(self._decoders, row, strict=True)]


class Among(FunctionElement[Any]):
    """`column IN values`, in SQL that stays the same however many values there are."""

    inherit_cache = True

    @classmethod
    def of(cls, column: Any, name: str) -> "Among":
        return cls(column, bindparam(name, type_=JSON().with_variant(ARRAY(column.type), "postgresql")))


@compiles(Among)
def _compile_among(among: Among, compiler: Any, **options: Any) -> str:
    on_sqlite = compiler.dialect.name == "sqlite"
    form = "{} IN (SELECT value FROM json_each({}))" if on_sqlite else "{} = ANY({})"
    return form.format(*(compiler.process(clause, **options) for clause in among.clauses))


def insert_row(session: Session, table: type[T], /, **values: Any) -> T | None:
    """Returns a plain copy of the new row, or None if a unique value of it is taken."""
    values = _with_defaults(table, values)
    key = _insert(table, session.get_bind().dialect.name, replace=False).first(session, **values)
    return cast(T, SimpleNamespace(**values | key._asdict())) if key else None


def replace_row(session: Session, table: type[SQLModel], /, **values: Any) -> None:
    _insert(table, session.get_bind().dialect.name, replace=True).run(
        session, **_with_defaults(table, values)
    )


def update_row(session: Session, table: type[SQLModel], id: int, /, **values: Any) -> None:
    new = {f"new_{name}": value for name, value in values.items()}
    _update(table, *values).run(session, row=id, **new)


@cache
def _given(model: Any) -> dict[str, Any]:
    """Its fields, less an id that the database counts out."""
    counted = model.__table__.autoincrement_column
    return {
        name: field for name, field in model.model_fields.items() if model.__table__.c[name] is not counted
    }


def _with_defaults(model: Any, values: dict[str, Any]) -> dict[str, Any]:
    assert values.keys() <= _given(model).keys(), "no such column"
    return {
        name: make() if callable(make) else make for name, make in _default_makers(model).items()
    } | values


@cache
def _default_makers(model: Any) -> dict[str, Any]:
    fields = _given(model).items()
    return {name: field.default_factory or field.default for name, field in fields if not field.is_required()}


@cache
def _insert(model: Any, dialect: str, replace: bool) -> Statement:
    table = model.__table__
    given: dict[str, Any] = {name: bindparam(name) for name in _given(model)}
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert  # only this one: each is slow to import
    statement = insert(table).values(given)
    if not replace:
        return Statement(statement.on_conflict_do_nothing().returning(*table.primary_key))
    others = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return Statement(statement.on_conflict_do_update(index_elements=table.primary_key, set_=others))


@cache
def _update(model: Any, *names: str) -> Statement:
    new: dict[str, Any] = {name: bindparam(f"new_{name}") for name in names}
    return Statement(update(model).filter_by(id=bindparam("row")).values(new))
