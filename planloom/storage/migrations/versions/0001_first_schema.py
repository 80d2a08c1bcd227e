"""The first schema."""

import sqlalchemy as sa
from alembic import op

from planloom.storage.columns import Json, Name, Whole

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "artifacts",
        sa.Column("number", Whole, nullable=False),
        sa.Column("id", Name, nullable=False),
        sa.Column("owner", Name, nullable=False),
        sa.Column("thread", Name, nullable=False),
        sa.Column("identifier", Name, nullable=False),
        sa.Column("version", Whole, nullable=True),
        sa.Column("title", Json, nullable=False),
        sa.Column("kind", Name, nullable=False),
        sa.Column("digest", Name, nullable=False),
        sa.Column("blob", Name, nullable=False),
        sa.Column("details", Json, nullable=False),
        sa.Column("run_id", Name, nullable=True),
        sa.Column("created", Name, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_artifacts"),
        sa.UniqueConstraint("id", name="uq_artifacts_id"),
        sa.UniqueConstraint(
            "owner", "thread", "identifier", "version", name="uq_artifacts_owner_thread_identifier_version"
        ),
    )
    op.create_index("artifacts_by_run", "artifacts", ["run_id"], unique=False)
    op.create_table(
        "cache",
        sa.Column("owner", Name, nullable=False),
        sa.Column("key", Name, nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.PrimaryKeyConstraint("owner", "key", name="pk_cache"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "claims",
        sa.Column("blob", Name, nullable=False),
        sa.Column("holder", Name, nullable=False),
        sa.Column("file", Name, nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.PrimaryKeyConstraint("blob", "holder", name="pk_claims"),
    )
    op.create_index("claims_by_holder", "claims", ["holder"], unique=False)
    op.create_table(
        "corrections",
        sa.Column("number", Whole, nullable=False),
        sa.Column("id", Name, nullable=False),
        sa.Column("owner", Name, nullable=False),
        sa.Column("question", Name, nullable=False),
        sa.Column("key", Name, nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.Column("details", sa.LargeBinary(), nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_corrections"),
        sa.UniqueConstraint("id", name="uq_corrections_id"),
        sa.UniqueConstraint("owner", "question", "key", name="uq_corrections_owner_question_key"),
    )
    op.create_table(
        "counters",
        sa.Column("owner", Name, nullable=False),
        sa.Column("scope", Name, nullable=False),
        sa.Column("name", Name, nullable=False),
        sa.Column("last", Whole, nullable=False),
        sa.PrimaryKeyConstraint("owner", "scope", "name", name="pk_counters"),
    )
    op.create_table(
        "experiments",
        sa.Column("number", Whole, nullable=False),
        sa.Column("id", Name, nullable=False),
        sa.Column("owner", Name, nullable=False),
        sa.Column("name", Name, nullable=False),
        sa.Column("suite", Json, nullable=False),
        sa.Column("conditions", Json, nullable=False),
        sa.Column("cases", Json, nullable=False),
        sa.Column("seconds", sa.Float(), nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_experiments"),
        sa.UniqueConstraint("id", name="uq_experiments_id"),
        sa.UniqueConstraint("owner", "name", name="uq_experiments_owner_name"),
    )
    op.create_table(
        "keys",
        sa.Column("number", Whole, nullable=False),
        sa.Column("id", Name, nullable=False),
        sa.Column("owner", Name, nullable=False),
        sa.Column("digest", Name, nullable=False),
        sa.Column("name", Json, nullable=False),
        sa.Column("saved_plans_only", sa.Boolean(), nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.Column("revoked", Name, nullable=True),
        sa.PrimaryKeyConstraint("number", name="pk_keys"),
        sa.UniqueConstraint("digest", name="uq_keys_digest"),
        sa.UniqueConstraint("id", name="uq_keys_id"),
    )
    op.create_table(
        "leases",
        sa.Column("name", Name, nullable=False),
        sa.Column("token", Name, nullable=False),
        sa.Column("session", Whole, nullable=False),
        sa.Column("expires", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_leases"),
    )
    op.create_table(
        "notes",
        sa.Column("number", Whole, nullable=False),
        sa.Column("id", Name, nullable=False),
        sa.Column("owner", Name, nullable=False),
        sa.Column("digest", Name, nullable=False),
        sa.Column("text", Json, nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_notes"),
        sa.UniqueConstraint("id", name="uq_notes_id"),
        sa.UniqueConstraint("owner", "digest", name="uq_notes_owner_digest"),
    )
    op.create_table(
        "plans",
        sa.Column("owner", Name, nullable=False),
        sa.Column("name", Name, nullable=False),
        sa.Column("version", Whole, nullable=False),
        sa.Column("source", Json, nullable=False),
        sa.Column("needs", Json, nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.PrimaryKeyConstraint("owner", "name", "version", name="pk_plans"),
    )
    op.create_table(
        "runs",
        sa.Column("number", Whole, nullable=False),
        sa.Column("id", Name, nullable=False),
        sa.Column("owner", Name, nullable=False),
        sa.Column("thread", Name, nullable=True),
        sa.Column("answer_id", Name, nullable=True),
        sa.Column("status", Name, nullable=False),
        sa.Column("source", Json, nullable=False),
        sa.Column("params", sa.LargeBinary(), nullable=False),
        sa.Column("terms", Json, nullable=False),
        sa.Column("isolation", Name, nullable=False),
        sa.Column("output", Json, nullable=False),
        sa.Column("error", Json, nullable=True),
        sa.Column("warnings", Json, nullable=False),
        sa.Column("usage", Json, nullable=False),
        sa.Column("decisions", Json, nullable=False),
        sa.Column("key", Name, nullable=True),
        sa.Column("fingerprint", Name, nullable=True),
        sa.Column("cancel_requested", sa.Boolean(), nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.Column("seconds", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_runs"),
        sa.UniqueConstraint("id", name="uq_runs_id"),
        sa.UniqueConstraint("owner", "key", name="uq_runs_owner_key"),
    )
    op.create_index("runs_by_answer", "runs", ["answer_id"], unique=False)
    op.create_index("runs_by_owner", "runs", ["owner", "number"], unique=False)
    op.create_index("runs_by_status", "runs", ["owner", "status", "number"], unique=False)
    op.create_index("runs_by_thread", "runs", ["thread", "number"], unique=False)
    op.create_table(
        "sessions",
        sa.Column("digest", Name, nullable=False),
        sa.Column("owner", Name, nullable=False),
        sa.Column("key_digest", Name, nullable=False),
        sa.Column("expires", Name, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_sessions"),
    )
    op.create_table(
        "threads",
        sa.Column("number", Whole, nullable=False),
        sa.Column("id", Name, nullable=False),
        sa.Column("owner", Name, nullable=False),
        sa.Column("title", Json, nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.Column("updated", Name, nullable=False),
        sa.Column("experiment", Name, nullable=True),
        sa.PrimaryKeyConstraint("number", name="pk_threads"),
        sa.UniqueConstraint("id", name="uq_threads_id"),
    )
    op.create_index("threads_by_owner", "threads", ["owner", "updated"], unique=False)
    op.create_table(
        "workspace",
        sa.Column("id", Name, nullable=False),
        sa.Column("blobs", Name, nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_workspace"),
    )
    op.create_table(
        "answers",
        sa.Column("number", Whole, nullable=False),
        sa.Column("id", Name, nullable=False),
        sa.Column("owner", Name, nullable=False),
        sa.Column("thread", Name, nullable=False),
        sa.Column("question", Json, nullable=False),
        sa.Column("status", Name, nullable=False),
        sa.Column("state", Json, nullable=False),
        sa.Column("key", Name, nullable=True),
        sa.Column("fingerprint", Name, nullable=True),
        sa.Column("cancel_requested", sa.Boolean(), nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.ForeignKeyConstraint(["thread"], ["threads.id"], name="fk_answers_thread", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("number", name="pk_answers"),
        sa.UniqueConstraint("id", name="uq_answers_id"),
        sa.UniqueConstraint("owner", "key", name="uq_answers_owner_key"),
    )
    op.create_index("answers_by_thread", "answers", ["thread", "number"], unique=False)
    op.create_table(
        "calls",
        sa.Column("run_id", Name, nullable=False),
        sa.Column("serial", Whole, autoincrement=False, nullable=False),
        sa.Column("key", Name, nullable=False),
        sa.Column("occurrence", Whole, nullable=False),
        sa.Column("position", Whole, nullable=False),
        sa.Column("spelling", Name, nullable=False),
        sa.Column("name", Name, nullable=False),
        sa.Column("kind", Name, nullable=False),
        sa.Column("status", Name, nullable=False),
        sa.Column("step", Whole, nullable=True),
        sa.Column("line", Whole, nullable=True),
        sa.Column("arguments", sa.LargeBinary(), nullable=False),
        sa.Column("result", sa.LargeBinary(), nullable=True),
        sa.Column("cached", sa.Boolean(), nullable=False),
        sa.Column("seconds", sa.Float(), nullable=False),
        sa.Column("notes", Json, nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_calls_run_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "serial", name="pk_calls"),
    )
    op.create_table(
        "trials",
        sa.Column("experiment", Name, nullable=False),
        sa.Column("key", Name, nullable=False),
        sa.Column("result", Json, nullable=False),
        sa.Column("exchanges", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["experiment"], ["experiments.id"], name="fk_trials_experiment", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("experiment", "key", name="pk_trials"),
    )
    op.create_table(
        "jobs",
        sa.Column("number", Whole, nullable=False),
        sa.Column("id", Name, nullable=False),
        sa.Column("owner", Name, nullable=False),
        sa.Column("kind", Name, nullable=False),
        sa.Column("status", Name, nullable=False),
        sa.Column("request", Json, nullable=True),
        sa.Column("outcome", Json, nullable=True),
        sa.Column("run_id", Name, nullable=True),
        sa.Column("answer_id", Name, nullable=True),
        sa.Column("thread", Name, nullable=True),
        sa.Column("key_id", Name, nullable=True),
        sa.Column("key", Name, nullable=True),
        sa.Column("fingerprint", Name, nullable=True),
        sa.Column("turn", Name, nullable=True),
        sa.Column("attempts", Whole, nullable=False),
        sa.Column("last_event", Whole, nullable=False),
        sa.Column("cancel_requested", sa.Boolean(), nullable=False),
        sa.Column("created", Name, nullable=False),
        sa.Column("finished", Name, nullable=True),
        sa.ForeignKeyConstraint(["answer_id"], ["answers.id"], name="fk_jobs_answer_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_jobs_run_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["thread"], ["threads.id"], name="fk_jobs_thread", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("number", name="pk_jobs"),
        sa.UniqueConstraint("id", name="uq_jobs_id"),
        sa.UniqueConstraint("owner", "key", name="uq_jobs_owner_key"),
        sa.UniqueConstraint("turn", name="uq_jobs_turn"),
    )
    op.create_index("jobs_by_answer", "jobs", ["answer_id"], unique=False)
    op.create_index("jobs_by_finish", "jobs", ["finished"], unique=False)
    op.create_index("jobs_by_owner", "jobs", ["owner", "number"], unique=False)
    op.create_index("jobs_by_run", "jobs", ["run_id"], unique=False)
    op.create_index("jobs_by_thread", "jobs", ["thread"], unique=False)
    op.create_table(
        "job_events",
        sa.Column("job", Name, nullable=False),
        sa.Column("last", Whole, autoincrement=False, nullable=False),
        sa.Column("run_id", Name, nullable=True),
        sa.Column("events", Json, nullable=False),
        sa.ForeignKeyConstraint(["job"], ["jobs.id"], name="fk_job_events_job", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_job_events_run_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job", "last", name="pk_job_events"),
    )
    op.create_index("job_events_by_run", "job_events", ["run_id"], unique=False)
