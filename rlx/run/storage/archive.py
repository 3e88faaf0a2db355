"""The file format of checkpoints and policies: a zip of JSON and NumPy arrays. It can hold no code."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.run.storage.migrations import FORMAT, Kind, migrate

_INDEX = "index.json"
_CHUNK_BYTES = 1 << 24


class DamagedFile(UsageError):
    pass


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file so that, whenever the process dies, `path` is wholly old or wholly new."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_archive(path: Path, tree: Any) -> None:
    """Arrays go to the file piece by piece, so a large one is never copied."""
    arrays: list[Array] = []

    def refer_to(value: Array | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays.append(value)
        return {"$array": f"{len(arrays) - 1}.npy"}

    index = json.dumps({"format": FORMAT, "content": tree}, default=refer_to)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_INDEX, index)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), allow_pickle=False)


@dataclass(frozen=True)
class StoredArray:
    archive: zipfile.ZipFile
    name: str

    def read(self) -> Array:
        with self.archive.open(self.name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def read_into(self, target: Array) -> None:
        with self.archive.open(self.name) as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            if (shape, dtype) != (target.shape, target.dtype):
                raise ValueError(f"it holds {dtype}{list(shape)} where {target.dtype}{list(target.shape)} is needed")
            place = target.reshape(-1, copy=False).view(np.uint8)
            for start in range(0, len(place), _CHUNK_BYTES):
                place[start : start + _CHUNK_BYTES] = np.frombuffer(member.read(_CHUNK_BYTES), np.uint8)


@contextmanager
def read_archive(path: Path, kind: Kind) -> Iterator[Any]:
    """Yields the tree, with a `StoredArray` for each array, once every checksum has been verified."""
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a checksum is wrong")
            index = json.loads(
                archive.read(_INDEX),
                object_hook=lambda item: StoredArray(archive, item["$array"]) if "$array" in item else item,
            )
            found, content = index["format"], index["content"]
        except (
            zipfile.BadZipFile,
            zlib.error,
            KeyError,
            ValueError,
            EOFError,
            OSError,
            RuntimeError,
        ) as error:
            raise DamagedFile(f"{path} is damaged ({error}).") from error
        with explaining_misfit(path):
            yield migrate(kind, content, found, path)


@contextmanager
def explaining_misfit(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"{path} does not fit the run's config: {error}. Undo any change to config.yaml, "
            "or to your own network or environment."
        ) from error
