"""A package for each kind of database. `server` handles any that SQLAlchemy reaches, by what `data.dialects` says.

In each, `backend` has the subclass of `base.DatabaseBackend` that `data.registry` chooses. Where they are more than
a few lines, `describe` reads tables for the catalog, and `pull` copies rows out for a query across sources.
"""
