"""A role's hidden columns and row filters.

Each source that a rule names is replaced by a `LimitedBackend`, which offers only what the role sees. A caller's SQL
is never judged for what it reads. It runs where nothing else exists, and only the role's filters meet the whole source:

    source          the filter runs in     a query with `source` runs in
    files, frames   DuckDB                 DuckDB, over the role's rows, as does every query without `source`
    SQLite          SQLite                 a private database that holds the role's rows
    PostgreSQL      the server             an empty database on that server, which is given the role's rows as values
    other servers   the server             nowhere: it is refused
"""
