"""The commands, a module for each subject. `app.py` names and orders them."""
