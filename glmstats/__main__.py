"""The command line, as a process of its own."""

import atexit
import gc

from glmstats.cli.commands import main


def run() -> None:
    # Searching the libraries' objects for cycles, as they load and again at exit, would take a fifth of a
    # short run. Young objects are still collected.
    gc.set_threshold(20_000, 100, 100)
    atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    run()
