"""A Salesforce org as a source, read through its REST API."""
