"""Searches from many sources, for distances, closeness, harmonic and betweenness centrality.

Start with `program.py`. `rounds.py` divides its sources. `searches.py` has the loops for a task
with the whole graph, and `lists.py` those for a partition. `centrality.py` adds samples and sums.
"""
