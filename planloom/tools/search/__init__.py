"""Ranked search over a folder of documents (`folder`) or a table's text column (`column`), through an `index`."""

from planloom.tools.search.folder import describe_documents
from planloom.tools.search.records import SearchResult
from planloom.tools.search.searching import search

__all__ = ["SearchResult", "describe_documents", "search"]
