"""Find a lane's next event without passing over those that are handled."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.drop_index("ix_inbox_lane", "inbox")
    op.create_index("ix_inbox_lane_done_id", "inbox", ["lane", "done", "id"])
