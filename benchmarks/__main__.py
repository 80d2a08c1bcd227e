"""Every speed figure of docs/benchmarks.md, from one command. The exit status is 1 if a target is missed."""

import os
import subprocess
import sys
from pathlib import Path

ALL = ("startup", "sandbox", "runs", "primitives", "parquet", "csv_files", "catalog", "roles", "server", "cluster")


def arguments(name):
    public_data = os.environ.get("PUBLIC_DATA")
    return [Path(public_data, "spider")] if name == "catalog" and public_data else []


def main(names):
    if unknown := set(names) - set(ALL):
        sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}. They are {', '.join(ALL)}.")
    failed = []
    for name in names or ALL:
        print(f"\n## {name}\n", flush=True)
        # A process for each, so that none inherits another's memory or threads.
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments(name)]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"\nMissed a target, or could not run: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
