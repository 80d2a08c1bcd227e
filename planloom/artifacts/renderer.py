"""The program that draws a chart: a Vega-Lite spec on stdin, a picture on stdout. It imports nothing of Planloom."""

import resource
import signal
import sys
from contextlib import suppress

_MEMORY_BYTES = 2 * 2**30


def main(suffix: str, seconds: int) -> None:
    # The host stops it sooner. This ends it if the host is gone.
    signal.alarm(seconds + 5)
    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, _MEMORY_BYTES)):
        with suppress(ValueError, OSError):  # A lower limit is already in force.
            resource.setrlimit(limit, (most, most))
    import vl_convert

    spec = sys.stdin.buffer.read().decode()
    try:
        if suffix == ".svg":
            picture = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()
        else:
            picture = vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])
    except ValueError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(picture)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
