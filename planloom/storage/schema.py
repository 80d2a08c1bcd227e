"""The workspace's tables. Every record has an owner, or belongs to a run that has one.

A change here needs a migration in `migrations/versions`, and a new `REVISION`. Text that comes from users, data
or models is stored as JSON, which can hold the NULs and lone surrogates that a text column can't. Records' times are
ISO text in UTC. `number` gives the order in which records were made.
"""

from sqlalchemy import (
    Boolean,
    Column,
    DateTime,
    Float,
    ForeignKey,
    Index,
    LargeBinary,
    MetaData,
    Table,
    UniqueConstraint,
    false,
)

from planloom.storage.columns import Json, Name, Whole

REVISION = "0002"

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)


def _number() -> Column[int]:
    return Column("number", Whole, primary_key=True)


def _run_id() -> Column[str]:
    return Column("run_id", Name, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)


threads = Table(
    "threads",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("owner", Name, nullable=False),
    Column("title", Json, nullable=False),
    Column("created", Name, nullable=False),
    Column("updated", Name, nullable=False),
    # The id of the experiment whose case it holds, if it is not a person's.
    Column("experiment", Name),
    Index("threads_by_owner", "owner", "updated"),
)

# One question of a thread. `state` is what the planner's loop needs to resume in another process.
answers = Table(
    "answers",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("owner", Name, nullable=False),
    Column("thread", Name, ForeignKey("threads.id", ondelete="CASCADE"), nullable=False),
    Column("question", Json, nullable=False),
    Column("status", Name, nullable=False),
    Column("state", Json, nullable=False),
    Column("key", Name),
    Column("fingerprint", Name),
    Column("cancel_requested", Boolean, nullable=False, default=False),
    Column("created", Name, nullable=False),
    UniqueConstraint("owner", "key"),
    Index("answers_by_thread", "thread", "number"),
)

runs = Table(
    "runs",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("owner", Name, nullable=False),
    Column("thread", Name),
    Column("answer_id", Name),
    Column("status", Name, nullable=False),
    Column("source", Json, nullable=False),
    Column("params", LargeBinary, nullable=False),
    Column("terms", Json, nullable=False),
    Column("isolation", Name, nullable=False),
    Column("output", Json, nullable=False),
    Column("error", Json),
    Column("warnings", Json, nullable=False),
    Column("usage", Json, nullable=False),
    Column("decisions", Json, nullable=False),
    Column("key", Name),
    Column("fingerprint", Name),
    Column("cancel_requested", Boolean, nullable=False, default=False),
    Column("created", Name, nullable=False),
    Column("seconds", Float, nullable=False),
    # When `gc` dropped its recorded data.
    Column("expired", Name),
    Column("intent", Name),
    Column("details", Json),
    UniqueConstraint("owner", "key"),
    Index("runs_by_intent", "intent"),
    Index("runs_by_owner", "owner", "number"),
    Index("runs_by_status", "owner", "status", "number"),
    Index("runs_by_status_alone", "status"),
    Index("runs_by_thread", "thread", "number"),
    Index("runs_by_answer", "answer_id"),
)

# The journal. `arguments` and `result` are encoded values; `notes` holds what most calls lack. Rows are
# keyed by `serial`, so that saving a journal appends, however long it is.
calls = Table(
    "calls",
    metadata,
    _run_id(),
    Column("serial", Whole, primary_key=True, autoincrement=False),
    Column("key", Name, nullable=False),
    Column("occurrence", Whole, nullable=False),
    Column("position", Whole, nullable=False),
    Column("spelling", Name, nullable=False),
    Column("name", Name, nullable=False),
    Column("kind", Name, nullable=False),
    Column("status", Name, nullable=False),
    Column("step", Whole),
    Column("line", Whole),
    Column("arguments", LargeBinary, nullable=False),
    Column("result", LargeBinary),
    Column("cached", Boolean, nullable=False),
    Column("seconds", Float, nullable=False),
    Column("notes", Json),
)

# A copy of each decision, for the audit. It is the operator's, and outlives its run.
decisions = Table(
    "decisions",
    metadata,
    Column("run_id", Name, primary_key=True),
    Column("place", Whole, primary_key=True, autoincrement=False),
    Column("record", Json, nullable=False),
)

# `thread` is empty for the workspace's. `version` is null for one that its run has made and not published.
artifacts = Table(
    "artifacts",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("owner", Name, nullable=False),
    Column("thread", Name, nullable=False),
    Column("identifier", Name, nullable=False),
    Column("version", Whole),
    Column("title", Json, nullable=False),
    Column("kind", Name, nullable=False),
    Column("digest", Name, nullable=False),
    Column("blob", Name, nullable=False),
    Column("details", Json, nullable=False),
    Column("run_id", Name),
    Column("created", Name, nullable=False),
    UniqueConstraint("owner", "thread", "identifier", "version"),
    Index("artifacts_by_run", "run_id"),
)

# The last version given to each name. It outlives deletion, so that a version never means two things.
counters = Table(
    "counters",
    metadata,
    Column("owner", Name, primary_key=True),
    Column("scope", Name, primary_key=True),
    Column("name", Name, primary_key=True),
    Column("last", Whole, nullable=False),
)

plans = Table(
    "plans",
    metadata,
    Column("owner", Name, primary_key=True),
    Column("name", Name, primary_key=True),
    Column("version", Whole, primary_key=True),
    Column("source", Json, nullable=False),
    Column("needs", Json, nullable=False),
    Column("created", Name, nullable=False),
)

# Who else may run a saved plan or read a thread. `name` is the plan's, or the thread's id.
shares = Table(
    "shares",
    metadata,
    _number(),
    Column("owner", Name, nullable=False),
    Column("kind", Name, nullable=False),
    Column("name", Name, nullable=False),
    Column("audience", Name, nullable=False),
    Column("created", Name, nullable=False),
    UniqueConstraint("owner", "kind", "name", "audience"),
    Index("shares_by_audience", "audience", "kind", "name"),
)

# The primitives' answers, row by row.
cache = Table(
    "cache",
    metadata,
    Column("owner", Name, primary_key=True),
    Column("key", Name, primary_key=True),
    Column("value", LargeBinary, nullable=False),
    Column("created", Name, nullable=False),
    sqlite_with_rowid=False,
)

# A person's answers. `question` is the digest of a primitive with its arguments, and `key` that of one input.
corrections = Table(
    "corrections",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("owner", Name, nullable=False),
    Column("question", Name, nullable=False),
    Column("key", Name, nullable=False),
    Column("value", LargeBinary, nullable=False),
    Column("details", LargeBinary, nullable=False),
    Column("created", Name, nullable=False),
    UniqueConstraint("owner", "question", "key"),
)

# The rules that a person has taught the planner. `digest` is that of the text, whatever its spacing.
notes = Table(
    "notes",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("owner", Name, nullable=False),
    Column("digest", Name, nullable=False),
    Column("text", Json, nullable=False),
    Column("created", Name, nullable=False),
    UniqueConstraint("owner", "digest"),
)

# One eval. `cases` lists each case's id with the keys of its trials, in the suite's order.
experiments = Table(
    "experiments",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("owner", Name, nullable=False),
    Column("name", Name, nullable=False),
    Column("suite", Json, nullable=False),
    Column("conditions", Json, nullable=False),
    Column("cases", Json, nullable=False),
    Column("seconds", Float, nullable=False),
    Column("created", Name, nullable=False),
    UniqueConstraint("owner", "name"),
)

# One repeat of one case. `exchanges` is its model requests and replies, as compressed JSON.
trials = Table(
    "trials",
    metadata,
    Column("experiment", Name, ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
    Column("key", Name, primary_key=True),
    Column("result", Json, nullable=False),
    Column("exchanges", LargeBinary, nullable=False),
)

# The server's keys. `digest` is that of the secret, which is never stored.
keys = Table(
    "keys",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("owner", Name, nullable=False),
    Column("digest", Name, nullable=False, unique=True),
    Column("name", Json, nullable=False),
    Column("saved_plans_only", Boolean, nullable=False),
    Column("created", Name, nullable=False),
    Column("revoked", Name),
    Column("role", Name),
    Column("expires", Name),
    Column("single_sign_on", Boolean, nullable=False, server_default=false()),
)

# A browser's sign-in. `digest` is that of its cookie, and `key_digest` that of the key which it stands for.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Name, primary_key=True),
    Column("owner", Name, nullable=False),
    Column("key_digest", Name, nullable=False),
    Column("expires", Name, nullable=False),
)

# Work that the server has accepted. It goes when its run, question or thread does. `request` is emptied when it
# ends, and `outcome` holds only what has no record of its own: an error, or a plan that was written. `turn` names
# the state of a run or question that an unfinished job is to change, so that no second job is accepted for it.
jobs = Table(
    "jobs",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("owner", Name, nullable=False),
    Column("kind", Name, nullable=False),
    Column("status", Name, nullable=False),
    Column("request", Json),
    Column("outcome", Json),
    Column("run_id", Name, ForeignKey("runs.id", ondelete="CASCADE")),
    Column("answer_id", Name, ForeignKey("answers.id", ondelete="CASCADE")),
    Column("thread", Name, ForeignKey("threads.id", ondelete="CASCADE")),
    Column("key_id", Name),
    Column("key", Name),
    Column("fingerprint", Name),
    Column("turn", Name, unique=True),
    Column("attempts", Whole, nullable=False),
    Column("last_event", Whole, nullable=False),
    Column("cancel_requested", Boolean, nullable=False),
    Column("created", Name, nullable=False),
    Column("finished", Name),
    Column("role", Name),
    UniqueConstraint("owner", "key"),
    Index("jobs_by_owner", "owner", "number"),
    Index("jobs_by_finish", "finished"),
    Index("jobs_by_run", "run_id"),
    Index("jobs_by_answer", "answer_id"),
    Index("jobs_by_thread", "thread"),
)

# A job's events, some at a time: `events` is a list, whose last member has the number `last`. All are of one run,
# or of none.
job_events = Table(
    "job_events",
    metadata,
    Column("job", Name, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("last", Whole, primary_key=True, autoincrement=False),
    Column("run_id", Name, ForeignKey("runs.id", ondelete="CASCADE")),
    Column("events", Json, nullable=False),
    Index("job_events_by_run", "run_id"),
)

# `params` holds only those that were given, and `access` is the owner's as they added it. `restored` is set in a copy
# of a workspace until a server takes the schedule up: the time of the restore, or empty in a backup.
schedules = Table(
    "schedules",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("owner", Name, nullable=False),
    Column("plan", Name, nullable=False),
    Column("version", Whole),
    Column("cron", Name, nullable=False),
    Column("timezone", Name, nullable=False),
    Column("params", LargeBinary, nullable=False),
    Column("actions", Name),
    Column("access", Json, nullable=False),
    Column("destinations", Json, nullable=False),
    Column("only_alerts", Boolean, nullable=False),
    Column("next_due", Name),
    Column("restored", Name),
    Column("created", Name, nullable=False),
    Index("schedules_by_owner", "owner"),
)

# One due time of a schedule. `run_id` is given before the run exists. `status` and the count of `decisions` are the
# run's as they were last reported, and it `is_open` while they may yet change. `error` is that of its job.
occurrences = Table(
    "occurrences",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("schedule", Name, ForeignKey("schedules.id", ondelete="CASCADE"), nullable=False),
    Column("due", Name, nullable=False),
    Column("missed", Whole, nullable=False),
    Column("job_id", Name, nullable=False),
    Column("run_id", Name, nullable=False),
    Column("status", Name, nullable=False),
    Column("decisions", Whole, nullable=False),
    Column("error", Json),
    Column("is_open", Boolean, nullable=False),
    UniqueConstraint("schedule", "due"),
    Index("occurrences_by_openness", "is_open"),
)

# One message to one destination. It is written from the run at each attempt, so it holds none of the run's data.
deliveries = Table(
    "deliveries",
    metadata,
    _number(),
    Column("id", Name, nullable=False, unique=True),
    Column("occurrence", Name, ForeignKey("occurrences.id", ondelete="CASCADE"), nullable=False),
    Column("destination", Name, nullable=False),
    Column("event", Name, nullable=False),
    Column("status", Name, nullable=False),
    Column("attempts", Whole, nullable=False),
    Column("next_attempt", Name),
    Column("error", Json),
    Column("sent", Name),
    Index("deliveries_by_occurrence", "occurrence"),
    Index("deliveries_by_status", "status"),
)

# Which run or artifact needs which blob. A claim is committed before its blob is written. All of a blob's claims
# name the same `file`.
claims = Table(
    "claims",
    metadata,
    Column("blob", Name, primary_key=True),
    Column("holder", Name, primary_key=True),
    Column("file", Name, nullable=False),
    Column("created", Name, nullable=False),
    Index("claims_by_holder", "holder"),
)

# One row. `blobs` says where they are kept, and is null until that is settled. `upgraded_from` is "0001" in a
# workspace that 0.1.0 made, which keeps that release's defaults.
workspace = Table(
    "workspace",
    metadata,
    Column("id", Name, primary_key=True),
    Column("blobs", Name),
    Column("upgraded_from", Name),
    # When it was copied from another, if it is a backup or was restored from one.
    Column("copied", Name),
)

# Who holds which run, question or job, in PostgreSQL. `session` numbers an advisory lock of the holder's connection.
leases = Table(
    "leases",
    metadata,
    Column("name", Name, primary_key=True),
    Column("token", Name, nullable=False),
    Column("session", Whole, nullable=False),
    Column("expires", DateTime(timezone=True), nullable=False),
)

# Each PostgreSQL connection's last commit, so that one whose answer was lost can be looked up.
commits = Table(
    "commits",
    metadata,
    Column("token", Name, primary_key=True),
    Column("created", DateTime(timezone=True), nullable=False),
)
