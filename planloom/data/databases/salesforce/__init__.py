"""A Salesforce org as a source, read through its REST API."""

from planloom.data.databases.salesforce.backend import SalesforceBackend

__all__ = ["SalesforceBackend"]
