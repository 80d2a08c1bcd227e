"""Ranked search over a folder of documents (`folder`) or a table's text column (`column`), through an `index`."""

from planloom.data.search.corpus import SearchResult
from planloom.data.search.folder import describe_documents
from planloom.data.search.searching import search

__all__ = ["SearchResult", "describe_documents", "search"]
