"""`python -m planloom` is the `planloom` command."""

import sys

from planloom.interfaces.cli import main

if __name__ == "__main__":
    sys.exit(main())
