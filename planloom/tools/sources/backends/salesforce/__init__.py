"""A Salesforce org as a source, read through its REST API."""

from planloom.tools.sources.backends.salesforce.backend import SalesforceBackend

__all__ = ["SalesforceBackend"]
