import gc
import sys

from pyparaling.cli import main


def run() -> int:
    status = main()
    gc.freeze()  # spares the exit a sweep of all that torch and numba imported, which takes most of a second
    return status


if __name__ == "__main__":
    sys.exit(run())
