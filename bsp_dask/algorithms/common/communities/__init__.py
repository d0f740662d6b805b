"""Optimising modularity level by level: links, moves, their schedule, refinement, and levels."""
