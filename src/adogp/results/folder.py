"""A run's folder. Files are written to a staging folder, and take effect only once all of them are whole."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from adogp.errors import AdogpError, explained
from adogp.results.files import MODEL_FILE

SUMS = "SHA256SUMS"
_OURS = re.compile(r"model\.h5|rank-\d+\.h5|checkpoint-\d+")
_LEFTOVER = re.compile(r"\.staging|\.old-.*|\.shuffle-.*")


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._staging = self.path / ".staging"
        self._lock: int | None = None
        self._created = self._claimed = False

    def _entries(self, pattern: re.Pattern[str]) -> list[Path]:
        return sorted(entry for entry in self.path.iterdir() if pattern.fullmatch(entry.name))

    @property
    def finished(self) -> bool:
        return (self.path / MODEL_FILE).exists()

    def checkpoint(self) -> Path | None:
        found = self._entries(re.compile(r"checkpoint-\d+")) if self.path.is_dir() else []
        return max(found, key=lambda path: int(path.name.partition("-")[2]), default=None)

    def contents(self) -> Path:
        """The folder with the run's files: its own, or its last checkpoint's."""
        if self.finished:
            return self.path
        if checkpoint := self.checkpoint():
            return checkpoint
        cause = f"it has no {MODEL_FILE} and no checkpoint" if self.path.is_dir() else "no such folder"
        raise AdogpError(f"{self.path} is not a run: {cause}.")

    def claim(self, may_exist: bool) -> None:
        """Make sure now that the results can be written, and that nobody else is writing here."""
        with explained(f"cannot write to {self.path}"):
            self._created = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.path, os.O_RDONLY)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._created = False
                raise AdogpError(f"another run is writing to {self.path}.") from None
            except OSError:
                pass  # some cluster file systems have no locks
            if self._entries(_OURS) and not may_exist:
                raise AdogpError(
                    f"{self.path} already holds a run. Choose another --out, or pass --resume or --overwrite."
                )
            for leftover in self._entries(_LEFTOVER):
                shutil.rmtree(leftover)
            self._staging.mkdir()
            self._staging.rmdir()
        self._claimed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Leave nothing half written, and no empty folder."""
        if self._claimed:
            shutil.rmtree(self._staging, ignore_errors=True)
        if self._created:
            with suppress(OSError):
                self.path.rmdir()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def stage(self, name: str, image: memoryview | bytes, durable: bool) -> str:
        """Write one file. Returns its checksum, if it is to be `durable`."""
        with explained(f"cannot write {name} in {self.path}"):
            self._staging.mkdir(exist_ok=True)
            with open(self._staging / name, "wb") as file:
                file.write(image)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        return hashlib.sha256(image).hexdigest() if durable else ""

    def commit_checkpoint(self, sums: Mapping[str, str]) -> None:
        self.stage(SUMS, "".join(f"{digest}  {name}\n" for name, digest in sums.items()).encode(), durable=True)
        with explained(f"cannot write a checkpoint in {self.path}"):
            self._check_staged(sums)
            previous, old = self.checkpoint(), self._entries(_OURS)
            number = int(previous.name.partition("-")[2]) + 1 if previous else 1
            self._staging.rename(self.path / f"checkpoint-{number:04d}")
            self._sync()
            self._discard(sorted(old, key=lambda entry: entry.name != MODEL_FILE))

    def commit_results(self, names: Mapping[str, str]) -> None:
        """The model goes last: it is what marks the run as finished."""
        with explained(f"cannot write the results in {self.path}"):
            self._check_staged(names)
            self._discard([entry for entry in self._entries(_OURS) if entry.is_file()])
            for name in sorted(names, key=lambda name: name == MODEL_FILE):
                (self._staging / name).rename(self.path / name)
            if checkpoints := [entry for entry in self._entries(_OURS) if entry.is_dir()]:
                self._sync()
                self._discard(checkpoints)

    def _check_staged(self, names: Mapping[str, str]) -> None:
        if absent := sorted(set(names) - set(os.listdir(self._staging))):
            raise AdogpError(f"{absent[0]} was written on another host: --out must be on a file system that all share.")

    def _sync(self) -> None:
        if self._lock is not None:
            with suppress(OSError):  # not every file system can do this for a folder
                os.fsync(self._lock)

    def _discard(self, entries: list[Path]) -> None:
        for entry in entries:
            if entry.is_dir():
                shutil.rmtree(entry.rename(entry.with_name(f".old-{entry.name}")))
            else:
                entry.unlink()


def verify(checkpoint: Path, names: list[str]) -> None:
    """Refuse a checkpoint whose files are not as they were written."""
    with explained(f"the checkpoint {checkpoint} is damaged", ValueError):
        sums = dict(line.split()[::-1] for line in (checkpoint / SUMS).read_text().splitlines())
    for name in names:
        with explained(f"the checkpoint {checkpoint} is damaged: {name}"), open(checkpoint / name, "rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != sums.get(name):
                raise AdogpError(f"the checkpoint {checkpoint} is damaged: {name} does not match its checksum.")
