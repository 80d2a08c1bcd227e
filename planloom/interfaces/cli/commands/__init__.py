"""The commands, a module for each subject. `app.py` gives them their names and their order."""
