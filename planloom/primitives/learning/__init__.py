"""classify with `min_agreement`: the model labels some rows, and a small classifier that learns from it does the rest.

`question` is the way in. The other modules load numpy, so they are imported late.
"""
