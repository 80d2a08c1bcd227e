"""Data files, workbooks, folders of them, and in-memory frames as sources. A new file format goes in `formats`."""
