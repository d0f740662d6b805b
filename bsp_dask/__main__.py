"""`python -m bsp_dask` is the command `bsp-dask`."""

from bsp_dask.cli import main

if __name__ == "__main__":
    main()
