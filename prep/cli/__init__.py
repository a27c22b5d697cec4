"""The command line. It parses options and prints, and imports the rest of prep only when a command runs."""

import gc
import os
import sys

from prep.errors import PrepError


def main() -> None:
    # The client does no linear algebra, and a thread for every core slows its start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # imports make many objects that stay, and collecting often would visit them in vain
    from prep.cli.app import app
    from prep.units import printable

    try:
        app(prog_name="prep")
    except (PrepError, OSError) as error:
        print(f"prep: {printable(str(error))}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 2))
