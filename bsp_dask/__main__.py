"""The start of the command `bsp-dask`, which is also `python -m bsp_dask`."""

import gc


def main() -> None:
    # What the libraries create on import lives until the process ends. Searching it for garbage
    # would take a third of the time to start, and slow every later collection and the exit.
    # `cli.loading` enables collection again, once a command has imported what it needs.
    gc.disable()
    try:
        from bsp_dask import cli

        cli.main()
    finally:
        gc.enable()  # after `--help` or a mistake, in a process that goes on


if __name__ == "__main__":
    main()
