"""Scores that come from multiplying a vector by the adjacency matrix until it converges."""
