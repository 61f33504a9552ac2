"""Downloads and unpacks what a folder lacks."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from pesto_jax.data.archives import unpack
from pesto_jax.errors import PestoError

_CONNECT_SECONDS, _SILENCE_SECONDS = 4, 30


@dataclass(frozen=True)
class Download:
    """A file or folder that belongs at `target`. Paths are relative to the folder that holds the downloads."""

    url: str
    target: str
    archive: str = ""  # if `url` is a zip or tar, its name: the member named like `target` is taken, at any depth
    digest: str = ""  # such as "sha256:..."
    inner_archives: tuple[str, ...] = ()  # zips inside `target`, each holding a folder of its own name


class _UnreachableError(PestoError):
    pass


def fetch(downloads: Sequence[Download], folder: Path, *, advice: str = "") -> list[Path]:
    """Puts each target in the folder, unless it is there, and gives their paths.

    A target appears whole or not at all. An archive that is already in the folder is unpacked without a download. On
    failure, the error says what to fetch by hand and where to put it, and ends with `advice`.
    """
    missing, offline = [], False
    for download in downloads:
        try:
            _provide(download, folder, offline)
        except OSError as error:
            raise PestoError(
                f"Cannot put {download.target} in {folder}: {error.strerror or error}. "
                "Give --data_dir a writable folder with room."
            ) from error
        except PestoError as error:
            offline |= isinstance(error, _UnreachableError)
            place = f"save it as {folder / (download.archive or download.target)}"
            if download.archive:
                place += f", or unpack it so that this exists: {folder / download.target}"
            missing.append(f"- {download.url}\n    {error}\n    Fetch it by hand and {place}")
    if missing:
        raise PestoError("\n".join(["Some files are missing:", *missing, advice]).rstrip())
    return [folder / download.target for download in downloads]


def _provide(download: Download, folder: Path, offline: bool) -> None:
    target = folder / download.target
    inner = [(target / name, target / Path(name).stem) for name in download.inner_archives]
    if all(map(_present, (target, *(opened for _, opened in inner)))):
        return  # without writing, since the folder may be read-only
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".download.lock"):
        for left_over in folder.glob(".unfinished-*"):
            shutil.rmtree(left_over, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as name:
            scratch = Path(name)
            if not _present(target):
                if not download.archive:
                    _download(download, scratch, offline).replace(target)
                elif (folder / download.archive).is_file():
                    _unpack(folder / download.archive, target, scratch)
                else:
                    _unpack(_download(download, scratch, offline), target, scratch)
            for archive, opened in inner:
                if not _present(opened):
                    _unpack(archive, opened, scratch)


def _present(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size > 0


def _download(download: Download, scratch: Path, offline: bool) -> Path:
    import pooch
    import requests

    if offline:
        raise _UnreachableError("It was not tried, since the network seems to be down.")
    file = scratch / "download" / Path(download.archive or download.target).name
    file.parent.mkdir()
    print(f"Downloading {download.url}", file=sys.stderr)
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=(_CONNECT_SECONDS, _SILENCE_SECONDS))
    try:
        downloader(download.url, str(file), None)
    except requests.HTTPError as error:
        raise PestoError(f"The server refused: {error}") from error
    except (requests.ConnectionError, requests.Timeout) as error:
        raise _UnreachableError("The server could not be reached.") from error
    except requests.RequestException as error:
        raise PestoError("The download broke off.") from error
    if not _present(file):
        raise PestoError("The server sent an empty file.")
    if download.digest:
        algorithm, expected = download.digest.split(":")
        if (found := pooch.file_hash(str(file), algorithm)) != expected:
            raise PestoError(f"What arrived has the {algorithm} digest {found}, not {expected}, and was discarded.")
    return file


def _unpack(archive: Path, target: Path, scratch: Path) -> None:
    staged = unpack(archive, target.name, scratch)
    if target.is_dir():
        target.rmdir()  # it is empty
    staged.replace(target)
