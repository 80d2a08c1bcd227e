"""The catalog: what the declared sources hold, as records and as text for a planner."""

from planloom.data.catalog.catalog import Catalog, description, further_tables, overview, relevant
from planloom.data.catalog.describe import Description
from planloom.data.records import ColumnInfo, Relationship, SourceInfo, TableInfo

__all__ = [
    "Catalog",
    "ColumnInfo",
    "Description",
    "Relationship",
    "SourceInfo",
    "TableInfo",
    "description",
    "further_tables",
    "overview",
    "relevant",
]
