"""A workspace's blobs as objects under a prefix of an S3 bucket. Credentials come from where AWS's own tools look."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from planloom import forks
from planloom.errors import SettingsError
from planloom.storage.address import Address
from planloom.storage.backends.base import Stored, partial_name

_URL = re.compile(r"s3://([a-z0-9][\w.-]*(?:/(?!\.+(?:/|$))[\w.=-]+)*)/?", re.ASCII)


class Bucket:
    is_remote = True
    fix = "Check that the bucket exists, and the AWS_ variables for its keys, region and endpoint"

    def __init__(self, written: str) -> None:
        address = Address(written)
        for name in address.unset_variables:
            raise SettingsError(f"The setting blobs needs the environment variable {name}, which is not set.")
        # What was given isn't repeated, as it may hold a key.
        if not (match := _URL.fullmatch(address.url().replace("%2F", "/"))):
            raise SettingsError(
                "The setting blobs must be a URL like s3://BUCKET/PREFIX, of letters, digits and . _ - = /. Keys go "
                "in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server's address in AWS_ENDPOINT_URL."
            )
        self._root = match[1]
        self.place = self.identity = f"s3://{self._root}"
        self._client: Any = self._connect()
        _prepare_children()
        forks.in_child(self._forget_client)

    @property
    def _s3(self) -> Any:
        if self._client is None:
            self._client = self._connect()
        return self._client

    def _forget_client(self) -> None:
        forks.abandon(self._client)
        self._client = None

    def _connect(self) -> Any:
        try:
            from pyarrow.fs import AwsStandardS3RetryStrategy, S3FileSystem
        except ImportError:
            raise SettingsError("The setting blobs needs a pyarrow that was built with S3, as PyPI's is.") from None
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        return S3FileSystem(
            endpoint_override=endpoint.rstrip("/") if endpoint else None,
            region=region or ("us-east-1" if endpoint else None),
            connect_timeout=10,
            request_timeout=60,
            retry_strategy=AwsStandardS3RetryStrategy(max_attempts=4),
            allow_delayed_open=True,
        )

    @forks.postponed()
    def has(self, path: str) -> bool:
        return bool(self._s3.get_file_info(self._key(path)).is_file)

    @forks.postponed()
    def write(self, path: str, write: Callable[[BinaryIO], object]) -> None:
        # An upload can't be called off: closing its stream makes an object of whatever has been sent.
        partial = self._key(partial_name(path))
        try:
            with self._s3.open_output_stream(partial, compression=None) as file:
                write(file)
            self._s3.copy_file(partial, self._key(path))
        finally:
            with suppress(OSError):
                self._s3.delete_file(partial)

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        with forks.postponed(), self._s3.open_input_file(self._key(path)) as file:
            yield file

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    @forks.postponed()
    def remove(self, path: str) -> int:
        size = self._s3.get_file_info(self._key(path)).size
        self._s3.delete_file(self._key(path))
        return int(size or 0)

    def files(self, under: str = "") -> Iterator[Stored]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(self._key(under).rstrip("/"), allow_not_found=True, recursive=True)
        for found in self._s3.get_file_info(selector):
            if found.is_file:
                yield Stored(found.path.removeprefix(f"{self._root}/"), found.mtime_ns / 1e9)

    def is_outage(self, error: Exception) -> bool:
        return "AWS Error" in str(error)

    def _key(self, path: str) -> str:
        return f"{self._root}/{path}"


@functools.cache
def _prepare_children() -> None:
    """The AWS SDK's threads last as long as the process, whatever becomes of its clients."""
    from pyarrow.fs import ensure_s3_finalized

    os.register_at_fork(after_in_child=functools.partial(forks.abandon_library, ensure_s3_finalized))
