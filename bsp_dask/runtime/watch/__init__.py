"""Watching a run: its history, its progress and its costs."""
