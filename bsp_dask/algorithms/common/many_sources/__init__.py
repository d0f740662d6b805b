"""Searches from many sources, for distances, closeness, harmonic and betweenness centrality.

`program.py` divides the sources among supersteps, and is the place to start. `searches.py` has the
loops for a task that holds the whole graph, and `centrality.py` has sampling and the sums.
"""
