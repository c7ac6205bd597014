"""Files behind fsspec URLs."""

import posixpath
import string
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar
from urllib.parse import quote, unquote, urlsplit

from checkpoint_doctor.core.errors import DoctorError, ReadError
from checkpoint_doctor.core.limits import MIB
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.files.credentials import label_for, without_credentials
from checkpoint_doctor.files.place import Place, is_web
from checkpoint_doctor.files.spill import spill
from checkpoint_doctor.files.stamps import TEMPORARY_SUFFIX

_Result = TypeVar("_Result")

ATTEMPTS = 4
FIRST_WAIT_SECONDS = 0.2
SILENT_SECONDS = 120.0
_PAGE_BYTES = 1 << 16
_CACHED_PAGES = 16
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_ATOMIC_SCHEMES = ("s3://", "s3a://", "gs://", "gcs://", "hf://")
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "hf": "hf"}


class RemotePlace(Place):
    def __init__(self, url: str) -> None:
        self.address = url
        self.label = label_for(url)
        self._web = is_web(url)
        self._file: ByteSource | None = None
        self._subfolders: set[str] = set()
        self._answer: dict[str, Any] | None = None
        try:
            self._parts = urlsplit(url, allow_fragments=self._web)
            import fsspec

            # A signature covers the URL as it is spelt, so only what cannot be sent is encoded.
            self.system, self.path = (
                fsspec.core.url_to_fs(quote(url, safe=string.punctuation), **_web_options())
                if self._web
                else fsspec.core.url_to_fs(url)
            )
        except ImportError as error:
            extra = _EXTRAS.get(self._parts.scheme, "remote")
            raise DoctorError(
                f"{self.label}: {self._parts.scheme}:// needs a package that is not installed. "
                f"Install ckpt-doctor with its `{extra}` extra."
            ) from error
        except Exception as error:
            raise self._failure(error) from None

    def child(self, name: str) -> Self:
        if self._web:
            name = quote(name) + ("/" if name in self._subfolders else "")
        return self._at(posixpath.join(self._parts.path or "/", name))

    def parent(self) -> Self:
        return self._at(posixpath.dirname(self._parts.path.rstrip("/")))

    def exists(self) -> bool:
        return self._info() is not None

    def is_folder(self) -> bool:
        if self._web:
            return self._parts.path.endswith("/") or self._leads_to_a_folder()
        return (self._info() or {}).get("type") == "directory"

    def _entries(self) -> Iterable[str]:
        if self._web:
            return self._linked_names()
        listed = self.attempt(lambda: self.system.ls(self.path, detail=False))
        top = self.path.rstrip("/")
        return {posixpath.basename(path.rstrip("/")) for path in listed if path.rstrip("/") != top}

    def open(self) -> ByteSource:
        if self._file is None:
            info = self._info()
            if info is None:
                raise ReadError(f"{self.label}: no such file. Check the URL.")
            size = info.get("size")
            if size is None or (self._web and not self.attempt(self._honours_ranges)):
                self._file = self.attempt(lambda: self._download(size))
            else:
                self._file = RemoteFile(self, size)
        return self._file

    def ensure_unchanged(self) -> None:
        """Object stores replace files whole; a change shows as a short read or a bad checksum."""

    def close(self) -> None:
        self._file = None

    def attempt(self, request: Callable[[], _Result]) -> _Result:
        """Make a request, and repeat it a few times if the failure may pass."""
        wait_seconds = FIRST_WAIT_SECONDS
        attempts_left = ATTEMPTS
        while True:
            try:
                return request()
            except DoctorError:
                raise
            except Exception as error:
                attempts_left -= 1
                if not attempts_left or not _may_pass(error):
                    # The cause is left out, since its text may hold the whole URL.
                    raise self._failure(error) from None
            time.sleep(wait_seconds)
            wait_seconds *= 2

    def read_range(self, start: int, end: int) -> bytes:
        from fsspec import AbstractFileSystem

        # Without a range request of its own, a system opens the file, and would read ahead.
        opens = getattr(self.system.cat_file, "__func__", None) is AbstractFileSystem.cat_file
        options = {"cache_type": "none"} if opens else {}
        data: bytes = self.system.cat_file(self.path, start=start, end=end, **options)
        return data

    def _at(self, path: str) -> Self:
        return type(self)(self._parts._replace(path=path).geturl())

    def _leads_to_a_folder(self) -> bool:
        """A server answers for a folder that is named without its slash by adding one."""
        try:
            info = self._info() or {}
        except ReadError:
            return False
        return unquote(urlsplit(info.get("url", "")).path) == f"{unquote(self._parts.path)}/"

    def _linked_names(self) -> list[str]:
        from checkpoint_doctor.files.web_folders import listed_names

        folder = self._at(f"{self._parts.path.rstrip('/')}/")
        page = self.attempt(lambda: folder.system.cat_file(folder.path))
        entries = listed_names(page.decode(errors="replace"), folder.label)
        self._subfolders = {name for name, is_folder in entries.items() if is_folder}
        return list(entries)

    def _info(self) -> dict[str, Any] | None:
        def request() -> dict[str, Any] | None:
            try:
                return dict(self.system.info(self.path))
            except FileNotFoundError as error:
                # fsspec reports every HTTP failure as a missing file.
                cause = error.__cause__
                if self._web and cause is not None and getattr(cause, "status", None) != 404:
                    raise cause from None
                return None

        # Nothing is written over HTTP, so an answer stays true.
        if self._answer is None or not self._web:
            self._answer = self.attempt(request)
        return self._answer

    def _honours_ranges(self) -> bool:
        """Look at the status alone: fsspec would read a whole unwanted body into memory."""
        from fsspec.asyn import sync

        async def probe() -> bool:
            session = await self.system.set_session()
            url = self.system.encode_url(self.path)
            async with session.get(url, headers={"Range": "bytes=0-0"}) as response:
                if response.status != 416:
                    response.raise_for_status()
                return bool(response.status == 206)

        return bool(sync(self.system.loop, probe))

    def _download(self, size_bytes: int | None) -> ByteSource:
        def blocks() -> Iterator[bytes]:
            try:
                with self.system.open(self.path, "rb", block_size=0) as stream:
                    while block := stream.read(MIB):
                        yield block
            except OSError as error:
                raise EOFError(str(error)) from error

        copy = spill(blocks())
        if size_bytes not in (None, copy.size_bytes):
            raise EOFError(f"received {copy.size_bytes:,} of {size_bytes:,} bytes")
        return copy

    def _failure(self, error: Exception) -> ReadError:
        unexplained = (
            "the server fell silent" if isinstance(error, TimeoutError) else type(error).__name__
        )
        cause = without_credentials(str(error) or unexplained, [self.address])
        return ReadError(
            f"{self.label}: the request failed: {cause}. Check the URL, the network and your "
            "credentials."
        )


def _web_options() -> dict[str, Any]:
    from aiohttp import ClientTimeout

    # aiohttp's default cuts every request at 300 s, however steadily it is going.
    timeout = ClientTimeout(total=None, sock_connect=SILENT_SECONDS, sock_read=SILENT_SECONDS)
    return {"encoded": True, "client_kwargs": {"trust_env": True, "timeout": timeout}}


def _may_pass(error: Exception) -> bool:
    status = getattr(error, "status", None)
    if isinstance(status, int):
        return status in _TRANSIENT_STATUSES
    return not isinstance(error, FileNotFoundError | PermissionError | ValueError | TypeError)


class RemoteFile(ByteSource):
    """Range requests. Small reads go through a few cached pages, since headers cluster."""

    def __init__(self, place: RemotePlace, size_bytes: int) -> None:
        self.size_bytes = size_bytes
        self._place = place
        self._pages: dict[int, bytes] = {}
        self._lock = threading.Lock()

    @property
    def block_bytes(self) -> int:
        return 8 * MIB

    def read_into(self, offset: int, buffer: memoryview) -> None:
        done = 0
        while done < len(buffer):
            page, begin = divmod(offset + done, _PAGE_BYTES)
            wanted = len(buffer) - done
            if wanted > _PAGE_BYTES:
                data = self._fetch(offset + done, min(wanted, self.block_bytes))
            else:
                data = self._page(page)[begin : begin + wanted]
            if not data:
                raise ReadError(f"{self._place.label}: a read went past the end of the file.")
            buffer[done : done + len(data)] = data
            done += len(data)

    def _page(self, number: int) -> bytes:
        with self._lock:
            if number not in self._pages:
                if len(self._pages) == _CACHED_PAGES:
                    del self._pages[next(iter(self._pages))]
                start = number * _PAGE_BYTES
                self._pages[number] = self._fetch(start, min(_PAGE_BYTES, self.size_bytes - start))
            return self._pages[number]

    def _fetch(self, start: int, count: int) -> bytes:
        def request() -> bytes:
            data = self._place.read_range(start, start + count)
            if len(data) != count:
                raise EOFError(f"asked for {count:,} bytes and received {len(data):,}")
            return data

        return self._place.attempt(request)


def copy(source: RemotePlace, target: RemotePlace) -> None:
    source.attempt(lambda: source.system.cp_file(source.path, target.path))


def remove(place: RemotePlace) -> None:
    place.attempt(lambda: place.system.rm_file(place.path))


def upload(path: str, place: RemotePlace) -> None:
    """Put a local file at a URL, where it appears only once it is complete."""
    if place.address.startswith(_ATOMIC_SCHEMES):
        place.attempt(lambda: place.system.put_file(path, place.path))
        return
    partial = f"{place.path}{TEMPORARY_SUFFIX}"
    place.attempt(lambda: place.system.put_file(path, partial))
    place.attempt(lambda: place.system.mv(partial, place.path))
