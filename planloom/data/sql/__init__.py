"""Queries across sources, files and artifacts, in DuckDB.

A query is parsed to find the tables that it names (`analysis`), each is fetched from its back end (`namespace`),
and it runs in a database that holds those tables and nothing else (`session`). So what a query can read doesn't
rest on the parser being right: a table that the parser misses is simply not there.
"""
