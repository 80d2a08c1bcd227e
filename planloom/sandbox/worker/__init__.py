"""The code that runs outside the host: in the warm parent, and in the workers forked from it."""
