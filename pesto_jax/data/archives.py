"""Takes one file or folder out of a zip or tar archive."""

import errno
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from pesto_jax.data import limits
from pesto_jax.errors import PestoError

# zipfile raises RuntimeError for a password or a method that it lacks.
_FAULTS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)  # not the archive's


def unpack(archive: Path, name: str, folder: Path) -> Path:
    """Copies the member called `name`, from any depth, into the folder. No link or device is ever made."""
    try:
        for member, stream in _files(archive):
            parts = _parts(member, archive)
            if name in parts and "__MACOSX" not in parts and not parts[-1].startswith("._"):
                file = folder.joinpath(*parts[parts.index(name) :])
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
    except (*_FAULTS, OSError) as error:
        if isinstance(error, PestoError) or getattr(error, "errno", None) in _DISK_FAULTS:
            raise
        raise PestoError(f"{archive.name} is damaged, or is not a zip or tar archive.") from error
    if not (folder / name).exists():
        raise PestoError(f"{archive.name} does not hold {name}.")
    return folder / name


def _parts(member: str, archive: Path) -> tuple[str, ...]:
    parts = PurePosixPath(member.replace("\\", "/")).parts
    if len(parts) > limits.ARCHIVE_FOLDER_LEVELS:
        raise PestoError(f"{archive.name} nests deeper than the limit of {limits.ARCHIVE_FOLDER_LEVELS} folders.")
    if ".." in parts or any(PureWindowsPath(part).anchor for part in parts):
        raise PestoError(f"{archive.name} holds {member!r:.200}, which points outside its folder.")
    return parts


def _files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The kind of archive comes from its content, since PHEME's is gzip under the name .bz2."""
    # Tar is asked first, since a tar that ends with a zip passes for a zip.
    return _tar_files(archive) if tarfile.is_tarfile(archive) else _zip_files(archive)


def _tar_files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    size = 0
    with tarfile.open(archive) as tar:
        for count, member in enumerate(tar, 1):
            _check_size(archive, count, size := size + member.size)
            if member.isfile() and (stream := tar.extractfile(member)):
                yield member.name, stream
        # tarfile takes a cut or damaged header for the end. The true end is zeros, and reading them checks gzip's sum.
        if set(tar.fileobj.read(2**20)) != {0}:
            raise tarfile.ReadError


def _zip_files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(archive) as zipped:
        entries = zipped.infolist()
        _check_size(archive, len(entries), sum(entry.file_size for entry in entries))  # zipfile holds each to its size
        for entry in entries:
            if b"PK\1\2" in entry.comment:  # a damaged length has swallowed the entries after this one
                raise zipfile.BadZipFile
            if not entry.filename.endswith("/"):
                with zipped.open(entry) as stream:
                    yield entry.filename, stream


def _check_size(archive: Path, files: int, size: int) -> None:
    if files > limits.ARCHIVE_FILES:
        raise PestoError(f"{archive.name} holds more than the limit of {limits.ARCHIVE_FILES:,} files.")
    if size > (most := limits.unpacked_bytes(archive.stat().st_size)):
        raise PestoError(f"{archive.name} unpacks to more than {most:,} bytes, the limit for a file of its size.")
