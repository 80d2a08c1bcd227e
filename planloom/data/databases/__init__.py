"""Databases and services as sources, a package for each kind."""
