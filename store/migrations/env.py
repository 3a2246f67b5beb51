"""Alembic's entry point. `Database` passes in the connection, inside a transaction."""

from alembic import context
from sqlmodel import SQLModel

import askloop.store.tables  # noqa: F401  (fills the metadata)

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=SQLModel.metadata,
    render_as_batch=True,
)
context.run_migrations()
