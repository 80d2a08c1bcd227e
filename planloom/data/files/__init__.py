"""Data files, workbooks and folders of them as sources."""
