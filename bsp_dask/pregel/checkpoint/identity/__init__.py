"""Comparing jobs by content: their parameters, calls and code."""
