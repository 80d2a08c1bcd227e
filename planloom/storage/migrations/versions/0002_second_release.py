"""What the release after 0.1.0 adds."""

import sqlalchemy as sa
from alembic import op

from planloom.storage.columns import Json, Name, Whole

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("workspace", sa.Column("upgraded_from", Name))
    op.execute("UPDATE workspace SET upgraded_from = '0001'")
    op.add_column("workspace", sa.Column("copied", Name))
    op.add_column("runs", sa.Column("expired", Name))
    op.add_column("runs", sa.Column("intent", Name))
    op.add_column("runs", sa.Column("details", Json))
    op.execute("UPDATE runs SET intent = COALESCE(answer_id, id)")
    op.create_index("runs_by_intent", "runs", ["intent"])
    op.create_table(
        "shares",
        sa.Column("number", Whole, primary_key=True),
        *(sa.Column(name, Name, nullable=False) for name in ("owner", "kind", "name", "audience", "created")),
        sa.UniqueConstraint("owner", "kind", "name", "audience", name="uq_shares_owner_kind_name_audience"),
    )
    op.create_index("shares_by_audience", "shares", ["audience", "kind", "name"])
    op.add_column("keys", sa.Column("role", Name))
    op.add_column("keys", sa.Column("expires", Name))
    op.add_column("keys", sa.Column("single_sign_on", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("jobs", sa.Column("role", Name))
    op.create_index("runs_by_status_alone", "runs", ["status"])
    op.create_table(
        "decisions",
        sa.Column("run_id", Name, primary_key=True),
        sa.Column("place", Whole, primary_key=True, autoincrement=False),
        sa.Column("record", Json, nullable=False),
    )
    _add_schedules()
    op.create_table(
        "commits",
        sa.Column("token", Name, primary_key=True),
        sa.Column("created", sa.DateTime(timezone=True), nullable=False),
    )


def _add_schedules() -> None:
    op.create_table(
        "schedules",
        sa.Column("number", Whole, primary_key=True),
        sa.Column("id", Name, nullable=False, unique=True),
        sa.Column("owner", Name, nullable=False),
        sa.Column("plan", Name, nullable=False),
        sa.Column("version", Whole),
        sa.Column("cron", Name, nullable=False),
        sa.Column("timezone", Name, nullable=False),
        sa.Column("params", sa.LargeBinary, nullable=False),
        sa.Column("actions", Name),
        sa.Column("access", Json, nullable=False),
        sa.Column("destinations", Json, nullable=False),
        sa.Column("only_alerts", sa.Boolean, nullable=False),
        sa.Column("next_due", Name),
        sa.Column("restored", Name),
        sa.Column("created", Name, nullable=False),
    )
    op.create_index("schedules_by_owner", "schedules", ["owner"])
    op.create_table(
        "occurrences",
        sa.Column("number", Whole, primary_key=True),
        sa.Column("id", Name, nullable=False, unique=True),
        sa.Column("schedule", Name, sa.ForeignKey("schedules.id", ondelete="CASCADE"), nullable=False),
        sa.Column("due", Name, nullable=False),
        sa.Column("missed", Whole, nullable=False),
        sa.Column("job_id", Name, nullable=False),
        sa.Column("run_id", Name, nullable=False),
        sa.Column("status", Name, nullable=False),
        sa.Column("decisions", Whole, nullable=False),
        sa.Column("error", Json),
        sa.Column("is_open", sa.Boolean, nullable=False),
        sa.UniqueConstraint("schedule", "due"),
    )
    op.create_index("occurrences_by_openness", "occurrences", ["is_open"])
    op.create_table(
        "deliveries",
        sa.Column("number", Whole, primary_key=True),
        sa.Column("id", Name, nullable=False, unique=True),
        sa.Column("occurrence", Name, sa.ForeignKey("occurrences.id", ondelete="CASCADE"), nullable=False),
        sa.Column("destination", Name, nullable=False),
        sa.Column("event", Name, nullable=False),
        sa.Column("status", Name, nullable=False),
        sa.Column("attempts", Whole, nullable=False),
        sa.Column("next_attempt", Name),
        sa.Column("error", Json),
        sa.Column("sent", Name),
    )
    op.create_index("deliveries_by_occurrence", "deliveries", ["occurrence"])
    op.create_index("deliveries_by_status", "deliveries", ["status"])
