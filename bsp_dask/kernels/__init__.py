"""Loops over one partition's arrays, in NumPy, Arrow and Numba. Nothing here knows of Dask."""
