"""The command line, as a process of its own."""

import atexit
import gc
import sys

from glmstats.cli.commands import main

#: No command uses these, but where they are installed NumPy and statsmodels spend a third of a second on
#: importing them.
_NOT_NEEDED = ("pytest", "polars")


def run() -> None:
    # Searching the libraries' objects for cycles, as they load and again at exit, would take a fifth of a
    # short run. Young objects are still collected.
    gc.set_threshold(20_000, 100, 100)
    atexit.register(gc.freeze)
    for name in _NOT_NEEDED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    main()


if __name__ == "__main__":
    run()
