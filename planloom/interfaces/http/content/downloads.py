"""Files for a client to save. None is served as something that a browser would run, and none is left on disk."""

import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal
from urllib.parse import quote

from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from planloom import Artifact
from planloom.errors import StorageError, UsageError

Format = Literal["csv", "json", "jsonl", "ndjson", "parquet", "xlsx", "txt", "md", "svg", "png"]

# Opened by itself, an SVG file is a document. Under this policy it can neither script nor load anything.
INERT = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "default-src 'none'; sandbox"}
MEDIA_TYPES = {
    "csv": "text/csv",
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "ndjson": "application/x-ndjson",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "txt": "text/plain",
    "md": "text/markdown",
    "svg": "image/svg+xml",
    "png": "image/png",
}
_OF_TABLES = ("csv", "json", "jsonl", "ndjson", "parquet", "xlsx")
# The first of each is the default.
_FORMATS = {"table": _OF_TABLES, "chart": (*_OF_TABLES, "svg", "png"), "text": ("txt", "md")}
_CHUNK_BYTES = 256 * 1024


def download(artifact: Artifact, wanted: Format | None, excel: bool, decimal: str) -> StreamingResponse:
    formats = _FORMATS[artifact.kind]
    if (suffix := wanted or formats[0]) not in formats:
        raise UsageError(
            f'The {artifact.kind} "{artifact.identifier}" can\'t be downloaded as {suffix}. '
            f"Its formats are {', '.join(formats)}."
        )
    write = partial(artifact.export, excel=excel, decimal=decimal)
    return attachment(f"{artifact.identifier}.{suffix}", MEDIA_TYPES[suffix], write)


def attachment(name: str, media_type: str, write: Callable[[Path], object]) -> StreamingResponse:
    """What `write` puts in a file with the suffix of `name`. The whole is written first, so a failure is a status."""
    try:
        with tempfile.TemporaryDirectory(prefix="planloom-download-") as folder:
            write(path := Path(folder, f"file{Path(name).suffix}"))
            # An open file outlives its name, so nothing is left behind however the response ends.
            file, size = path.open("rb"), path.stat().st_size
    except (OSError, UsageError) as error:
        if not isinstance(cause := error if isinstance(error, OSError) else error.__cause__, OSError):
            raise
        raise StorageError(f"The server could not write {name}: {cause.strerror}. Free some disk space.") from error
    plain = re.sub(r"[^A-Za-z0-9._-]", "_", name)
    disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
    headers = {**INERT, "Content-Disposition": disposition, "Content-Length": str(size)}
    return StreamingResponse(_chunks(file), 200, headers, media_type, BackgroundTask(file.close))


def described(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """For the OpenAPI document: a response that is a file of one of these types."""
    return {200: {"content": {media_type: {} for media_type in media_types}}}


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
