"""Searches from many sources, for distances, closeness, harmonic and betweenness centrality.

Start with `program.py`. `rounds.py` divides its sources, `searches.py` has the loops for a task
that holds the whole graph, and `centrality.py` adds sampling and sums.
"""
