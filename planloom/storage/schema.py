"""The workspace's tables. Every record has an owner, or belongs to a run that has one.

A change here needs a migration in `migrations/versions`, and a new `REVISION`. Text that comes from users, data
or models is stored as JSON, which can hold the NULs and lone surrogates that a text column can't. Times are ISO
text in UTC. `number` gives the order in which records were made.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

REVISION = "0001"

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

_Json = JSON(none_as_null=True)


def _number() -> Column[int]:
    return Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _run_id() -> Column[str]:
    return Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)


threads = Table(
    "threads",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("title", _Json, nullable=False),
    Column("created", Text, nullable=False),
    Column("updated", Text, nullable=False),
    # The id of the experiment whose case it holds, if it is not a person's.
    Column("experiment", Text),
    Index("threads_by_owner", "owner", "updated"),
)

# One question of a thread. `state` is what the planner's loop needs to carry on in another process.
answers = Table(
    "answers",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("thread", Text, ForeignKey("threads.id", ondelete="CASCADE"), nullable=False),
    Column("question", _Json, nullable=False),
    Column("status", Text, nullable=False),
    Column("state", _Json, nullable=False),
    Column("key", Text),
    Column("fingerprint", Text),
    Column("cancel_requested", Boolean, nullable=False, default=False),
    Column("created", Text, nullable=False),
    UniqueConstraint("owner", "key"),
    Index("answers_by_thread", "thread", "number"),
)

runs = Table(
    "runs",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("thread", Text),
    Column("answer_id", Text),
    Column("status", Text, nullable=False),
    Column("source", _Json, nullable=False),
    Column("params", LargeBinary, nullable=False),
    Column("terms", _Json, nullable=False),
    Column("isolation", Text, nullable=False),
    Column("output", _Json, nullable=False),
    Column("error", _Json),
    Column("warnings", _Json, nullable=False),
    Column("usage", _Json, nullable=False),
    Column("decisions", _Json, nullable=False),
    Column("key", Text),
    Column("fingerprint", Text),
    Column("cancel_requested", Boolean, nullable=False, default=False),
    Column("created", Text, nullable=False),
    Column("seconds", Float, nullable=False),
    UniqueConstraint("owner", "key"),
    Index("runs_by_owner", "owner", "number"),
    Index("runs_by_status", "owner", "status", "number"),
    Index("runs_by_thread", "thread", "number"),
    Index("runs_by_answer", "answer_id"),
)

# The journal. `arguments` and `result` are encoded values; `notes` holds what most calls lack. Rows are
# keyed by `serial`, so that saving a journal appends, however long it is.
calls = Table(
    "calls",
    metadata,
    _run_id(),
    Column("serial", Integer, primary_key=True, autoincrement=False),
    Column("key", Text, nullable=False),
    Column("occurrence", Integer, nullable=False),
    Column("position", Integer, nullable=False),
    Column("spelling", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("step", Integer),
    Column("line", Integer),
    Column("arguments", LargeBinary, nullable=False),
    Column("result", LargeBinary),
    Column("cached", Boolean, nullable=False),
    Column("seconds", Float, nullable=False),
    Column("notes", _Json),
)

# `thread` is empty for the workspace's. `version` is null for one that its run has made and not published.
artifacts = Table(
    "artifacts",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("thread", Text, nullable=False),
    Column("identifier", Text, nullable=False),
    Column("version", Integer),
    Column("title", _Json, nullable=False),
    Column("kind", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("blob", Text, nullable=False),
    Column("details", _Json, nullable=False),
    Column("run_id", Text),
    Column("created", Text, nullable=False),
    UniqueConstraint("owner", "thread", "identifier", "version"),
    Index("artifacts_by_run", "run_id"),
)

# The last version given to each name. It outlives deletion, so that a version never means two things.
counters = Table(
    "counters",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("scope", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("last", Integer, nullable=False),
)

plans = Table(
    "plans",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("source", _Json, nullable=False),
    Column("needs", _Json, nullable=False),
    Column("created", Text, nullable=False),
)

# The primitives' answers, row by row.
cache = Table(
    "cache",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", LargeBinary, nullable=False),
    Column("created", Text, nullable=False),
    sqlite_with_rowid=False,
)

# A person's answers. `question` is the digest of a primitive with its arguments, and `key` that of one input.
corrections = Table(
    "corrections",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("question", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("value", LargeBinary, nullable=False),
    Column("details", LargeBinary, nullable=False),
    Column("created", Text, nullable=False),
    UniqueConstraint("owner", "question", "key"),
)

# The rules that a person has taught the planner. `digest` is that of the text, whatever its spacing.
notes = Table(
    "notes",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("text", _Json, nullable=False),
    Column("created", Text, nullable=False),
    UniqueConstraint("owner", "digest"),
)

# One eval. `cases` lists each case's id with the keys of its trials, in the suite's order.
experiments = Table(
    "experiments",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("suite", _Json, nullable=False),
    Column("conditions", _Json, nullable=False),
    Column("cases", _Json, nullable=False),
    Column("seconds", Float, nullable=False),
    Column("created", Text, nullable=False),
    UniqueConstraint("owner", "name"),
)

# One repeat of one case. `exchanges` is its model requests and replies, as compressed JSON.
trials = Table(
    "trials",
    metadata,
    Column("experiment", Text, ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("result", _Json, nullable=False),
    Column("exchanges", LargeBinary, nullable=False),
)

# The server's keys. `digest` is that of the secret, which is never stored.
keys = Table(
    "keys",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("digest", Text, nullable=False, unique=True),
    Column("name", _Json, nullable=False),
    Column("saved_plans_only", Boolean, nullable=False),
    Column("created", Text, nullable=False),
    Column("revoked", Text),
)

# A browser's sign-in. `digest` is that of its cookie, and `key_digest` that of the key which it stands for.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("key_digest", Text, nullable=False),
    Column("expires", Text, nullable=False),
)

# Work that the server has accepted. It goes when its run, question or thread does. `request` is emptied when it
# ends, and `outcome` holds only what has no record of its own: an error, or a plan that was written. `turn` names
# the state of a run or question that an unfinished job is to change, so that no second job is accepted for it.
jobs = Table(
    "jobs",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("request", _Json),
    Column("outcome", _Json),
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE")),
    Column("answer_id", Text, ForeignKey("answers.id", ondelete="CASCADE")),
    Column("thread", Text, ForeignKey("threads.id", ondelete="CASCADE")),
    Column("key_id", Text),
    Column("key", Text),
    Column("fingerprint", Text),
    Column("turn", Text, unique=True),
    Column("attempts", Integer, nullable=False),
    Column("last_event", Integer, nullable=False),
    Column("cancel_requested", Boolean, nullable=False),
    Column("created", Text, nullable=False),
    Column("finished", Text),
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
    Column("job", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("last", Integer, primary_key=True, autoincrement=False),
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE")),
    Column("events", _Json, nullable=False),
    Index("job_events_by_run", "run_id"),
)

# Which run or artifact needs which blob. A claim is committed before its blob is written.
claims = Table(
    "claims",
    metadata,
    Column("blob", Text, primary_key=True),
    Column("holder", Text, primary_key=True),
    Column("created", Text, nullable=False),
    Index("claims_by_holder", "holder"),
)
