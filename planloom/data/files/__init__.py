"""Data files, workbooks, folders of them, and in-memory frames as sources. A new file format goes in `formats`.

`backend`, `folder` and `pattern` name the tables. A folder's come from its `listing`, its `families`, its
`document_table` and its `file_table`. All read through `reader`, which unpacks `archives` and applies the limits.
"""
