"""Writes for the path of every question. The ORM's bookkeeping would cost more than the search."""

from functools import cache
from typing import Any

from sqlalchemy.dialects import postgresql, sqlite
from sqlmodel import Session, SQLModel


def insert_row(session: Session, table: type[SQLModel], **values: Any) -> Any:
    """Returns the new row's key, or None if a unique value of it is taken."""
    connection = session.connection()
    return connection.scalar(_statement(table, connection.dialect.name, replace=False), values)


def replace_row(session: Session, table: type[SQLModel], **values: Any) -> None:
    connection = session.connection()
    connection.execute(_statement(table, connection.dialect.name, replace=True), values)


@cache
def _statement(model: Any, dialect: str, replace: bool) -> Any:
    table = model.__table__
    statement = (sqlite if dialect == "sqlite" else postgresql).insert(table)
    if not replace:
        return statement.on_conflict_do_nothing().returning(*table.primary_key)
    others = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=others)
