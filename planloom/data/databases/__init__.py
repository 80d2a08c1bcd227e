"""A package for each kind of database. A dialect that SQLAlchemy knows needs none: `server` handles it.

In each, `backend` has the subclass of `base.DatabaseBackend` that `data.registry` chooses. Where they are more than
a few lines, `describe` reads tables for the catalog, and `pull` copies rows out for a query across sources.
"""
