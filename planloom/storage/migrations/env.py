"""What Alembic runs to apply migrations, on the connection that `upgrade` was given."""

from alembic import context

from planloom.storage.schema import metadata

# Tools that import every module of the package have no migration under way.
if hasattr(context, "config"):
    context.configure(context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
    context.run_migrations()
