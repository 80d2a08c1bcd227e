"""What differs between the places where a workspace is kept: SQLite or PostgreSQL, and a folder or a bucket."""
