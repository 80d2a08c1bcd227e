"""DuckDB database files. A writer needs the file to itself, so it is open only for the length of a call."""
