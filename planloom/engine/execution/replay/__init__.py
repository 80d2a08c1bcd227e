"""What is done with the record of a run: replaying it, exporting it as a bundle, and comparing it with another."""
