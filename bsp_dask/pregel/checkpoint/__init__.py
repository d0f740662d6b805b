"""Saving and resuming a run: when to save, the snapshot format, and which job a folder holds."""
