"""Pattern matching, for `find` and `cycles`.

syntax.py        the text of a pattern, as terms
query.py         a pattern with its conditions, bound to a graph's columns
index.py         the vertices and edges that pass those conditions, as sorted lists
plan.py          the order in which a match is built, as steps
search.py        running steps on partial matches, within the memory budget
matches.py       a block of partial matches, and its joins with the lists
depth_first.py   the search for cycles in one task
"""
