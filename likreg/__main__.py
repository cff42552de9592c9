"""`python -m likreg`."""

import sys

from likreg.cli import main

if __name__ == "__main__":
    sys.exit(main())
