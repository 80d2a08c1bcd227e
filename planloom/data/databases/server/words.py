"""The words and signs that a statement may not hold. They are judged as tokens, which no parser can misread."""

import re
from collections.abc import Iterator, Sequence

from planloom.data.dialects import dialect_of
from planloom.data.sql.statement import READ_ONLY, SqlToken
from planloom.errors import ToolError

# These read files or secrets, run SQL given as text, or have effects that a rollback doesn't undo.
_REFUSED = re.compile(
    r"""pg_(read_|ls_|file_|hba_|ident_file|logdir|current_logfile|terminate_|cancel_|reload_|rotate_|promote|switch_
        |create_|drop_|copy_|backup_|start_|stop_|wal_replay|replication_|logical_|log_|sync_|advisory_|try_advisory
        |notify|import_|export_|nextoid|prewarm|truncate_|restore_|clear_|stat_file|stat_\w*reset|stat_activity
        |stat_get_\w*activity|authid|shadow|user_mapping|subscription|largeobject)\w*
    | lo_(import|export|creat|create|unlink|open|get|put|from_bytea|truncate\d*) | loread | lowrite
    | (query|cursor|table|schema|database)_to_xml\w* | dblink\w* | crosstab\d | connectby | ts_stat | ts_rewrite
    | brin_(de)?summarize\w* | gin_clean_pending_list | heap_force_\w+ | get_raw_page | set_config
    | user_mapping_options | pg_stat_statements
    | load_file | load_extension | outfile | dumpfile | openrowset | openquery | opendatasource | utl_(file|http)""",
    re.VERBOSE,
)
_REFUSED_CALLS = ("crosstab", "readfile", "writefile", "get_lock")
_SEQUENCES = ("nextval", "setval")
_WRITES = {"insert", "update", "delete", "into", "create", "alter", "drop", "grant", "revoke"}
# T-SQL needs no semicolon, so any of these begins another statement wherever it stands. All are reserved words.
_TSQL_STATEMENTS = {
    *("add", "backup", "begin", "bulk", "checkpoint", "close", "commit", "dbcc", "deallocate", "declare", "deny"),
    *("dump", "exec", "execute", "goto", "grant", "kill", "load", "open", "print", "raiserror", "readtext"),
    *("reconfigure", "restore", "return", "revert", "revoke", "rollback", "save", "setuser", "shutdown", "trigger"),
    *("updatetext", "use", "waitfor", "while", "writetext"),
}
_TSQL_WRITES = {*_WRITES, *_TSQL_STATEMENTS, "if", "merge", "set", "truncate", "updlock", "xlock", "tablockx"}
# Each of these is a statement only with the word that follows it.
_TSQL_PAIRS = {("end", "conversation"), ("get", "conversation"), ("move", "conversation"), ("send", "on")}
_TSQL_JOINS = {("merge", "join"), ("merge", "union"), ("use", "hint")}
_NONE = SqlToken("symbol", "", -1)


def require_contained(found: Sequence[SqlToken], dialect: str) -> None:
    """Refuses, in a query or a write, what reaches beyond tables or is read in more than one way."""
    own = dialect_of(dialect).refused
    for before, token, after in _in_context(found):
        is_name = token.kind in ("word", "quoted") or (token.kind == "escaped" and after.text == "(")
        is_called = after.text == "(" or (after.text == "." and dialect in ("oracle", "cockroachdb"))
        is_refused_call = token.name in _REFUSED_CALLS or (own and re.fullmatch(own, token.name))
        if is_name and (_REFUSED.fullmatch(token.name) or (is_called and is_refused_call)):
            raise ToolError(f"{token.text} can't be used: a query reaches tables, not the server's files or state.")
        if token.text in ("'", '"'):
            raise ToolError(f"A {token.text} is never closed. Pass text that holds a quote in `params`.")
        if token.kind == "conditional":
            raise ToolError("The server runs what is inside /*! */. Write it as plain SQL, or leave it out.")
        if (before.name, token.text, after.text[:1]) == ("u", "&", '"') and _touch(before, token, after):
            raise ToolError('Write names with their own characters, not as U&"...".')
        if dialect == "snowflake" and before.text + token.text + after.text == "->>":
            raise ToolError("->> joins statements. Only one statement can run at a time.")
        if dialect == "mssql" and token.kind == "number" and after.kind == "word" and _touch(token, after):
            raise ToolError(f"Put a space between {token.text} and {after.text}.")


def require_no_write(found: Sequence[SqlToken], dialect: str) -> None:
    """Refuses a query with a word that writes. Where the server has read-only transactions, it is left to judge."""
    is_judged = dialect_of(dialect).read_only is not None
    for before, token, after in _in_context(found):
        if token.kind in ("word", "quoted") and token.name in _SEQUENCES:
            raise ToolError(READ_ONLY)
        if dialect == "snowflake" and token.text == "@":
            raise ToolError("A stage can't be used: a query reaches tables, not the server's files or state.")
        if is_judged or token.kind != "word":
            continue
        if dialect == "mssql":
            writes = _is_tsql(_TSQL_WRITES, token, after)
        else:
            writes = token.name in _WRITES and before.text not in (".", ":") and after.text != "("
        if writes:
            raise ToolError(f'{READ_ONLY} If "{token.text}" is a name here, quote it.')


def require_one_write(found: Sequence[SqlToken], dialect: str) -> None:
    """Refuses T-SQL that goes on, with no semicolon, to end the transaction or to do more than change tables."""
    for before, token, after in _in_context(found[1:]) if dialect == "mssql" else ():
        is_clause = token.name == "add" and found[0].name == "alter"
        is_clause |= token.name == "trigger" and found[0].name in ("alter", "drop") and before is _NONE
        if token.kind == "word" and not is_clause and _is_tsql(_TSQL_STATEMENTS, token, after):
            raise ToolError(f'Only one statement can run at a time. If "{token.text}" is a name here, quote it.')


def _is_tsql(words: set[str], token: SqlToken, after: SqlToken) -> bool:
    pair = token.name, after.text.lower()
    return pair in _TSQL_PAIRS or (token.name in words and pair not in _TSQL_JOINS)


def _in_context(found: Sequence[SqlToken]) -> Iterator[tuple[SqlToken, SqlToken, SqlToken]]:
    return zip([_NONE, *found], found, [*found[1:], _NONE], strict=False)


def _touch(*found: SqlToken) -> bool:
    return found[-1].start == found[0].start + sum(len(token.text) for token in found[:-1])
