"""Copies every record from one database to another, of either kind."""

from sqlalchemy import Connection, text
from sqlmodel import SQLModel

from askloop.store.database import Database


def copy_records(source: Database, target: Database) -> None:
    """The target ends as one snapshot of the source, or stays as it was. Blocks."""
    tables = SQLModel.metadata.sorted_tables
    with source.engine.connect() as reading, target.write() as session:
        writing = session.connection()
        reading.exec_driver_sql(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if source.networked else "BEGIN"
        )
        for table in reversed(tables):
            writing.execute(table.delete())
        for table in tables:
            for rows in (
                reading.execution_options(yield_per=2000).execute(table.select()).mappings().partitions()
            ):
                writing.execute(table.insert(), [dict(row) for row in rows])
        reading.execution_options(yield_per=None, stream_results=False)
        _carry_counters(reading, writing)


def _carry_counters(reading: Connection, writing: Connection) -> None:
    """So that the id of a deleted record is never given out again."""
    if reading.dialect.name == "sqlite":
        counters = "SELECT name, seq FROM sqlite_sequence"
    else:
        counters = (
            "SELECT left(sequencename, -7), last_value FROM pg_sequences WHERE schemaname = current_schema()"
        )
    for table, last in reading.execute(text(counters)).all():
        values = {"table": table, "last": last}
        if not last or table not in SQLModel.metadata.tables:
            continue
        if writing.dialect.name == "sqlite":
            writing.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
            writing.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)
        else:
            writing.execute(
                text("SELECT setval(pg_get_serial_sequence(quote_ident(:table), 'id'), :last)"), values
            )
