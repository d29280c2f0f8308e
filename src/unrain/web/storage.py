"""Stores uploads and their results under random IDs, and deletes them when they expire."""

import os
import re
import secrets
import shutil
import time
from collections.abc import AsyncIterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

from fastapi import HTTPException

RETENTION_SECONDS = 3600
MAX_NAME_BYTES = 200  # leaves room for ".unrain" and a suffix
ID_PATTERN = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True)
class Storage:
    """Each ID is a directory in `root`. It holds `input/NAME`, or `output/NAME` and a preview."""

    root: Path
    max_upload_bytes: int

    def create_directory(self) -> Path:
        """Returns a new empty directory, whose name is its ID."""
        directory = self.root / secrets.token_hex(16)
        directory.mkdir()
        return directory

    async def save_upload(self, name: str, chunks: AsyncIterable[bytes]) -> Path:
        """Writes `chunks` to a new `ID/input/name`, and returns that path."""
        is_invalid = re.search(r"[/\\\x00-\x1f]|^\.*$", name)
        if is_invalid or len(os.fsencode(name)) > MAX_NAME_BYTES:
            raise HTTPException(400, f"expected a file name of at most {MAX_NAME_BYTES} bytes")
        directory = self.create_directory()
        path = directory / "input" / name
        try:
            path.parent.mkdir()
            with path.open("wb") as file:
                async for chunk in chunks:
                    if file.tell() + len(chunk) > self.max_upload_bytes:
                        limit = f"{self.max_upload_bytes // 10**6} MB"
                        raise HTTPException(413, f"{name}: larger than the upload limit of {limit}")
                    file.write(chunk)
        except BaseException:
            shutil.rmtree(directory)
            raise
        return path

    def find_file(self, directory_id: str, pattern: str) -> Path:
        """Returns the file that matches `pattern` in `directory_id`, and renews its retention."""
        if ID_PATTERN.fullmatch(directory_id):
            for path in (self.root / directory_id).glob(pattern):
                self.renew_directory(directory_id)
                return path
        raise HTTPException(404, "the file has expired; upload it again")

    def renew_directory(self, directory_id: str) -> None:
        """Restarts the retention period of `directory_id`, if it exists."""
        with suppress(FileNotFoundError):
            os.utime(self.root / directory_id)

    def delete_directory(self, directory_id: str) -> None:
        """Deletes `directory_id` if it exists."""
        if ID_PATTERN.fullmatch(directory_id):
            shutil.rmtree(self.root / directory_id, ignore_errors=True)

    def delete_expired(self) -> None:
        """Deletes the directories that have not been used for `RETENTION_SECONDS`."""
        for directory in self.root.iterdir():
            with suppress(FileNotFoundError):  # a request may delete it concurrently
                if directory.stat().st_mtime < time.time() - RETENTION_SECONDS:
                    self.delete_directory(directory.name)

    def write_archive(self, paths: Sequence[Path]) -> Path:
        """Writes `paths` to a new `ID/unrain.zip`, and returns it. Equal names are numbered."""
        archive_path = self.create_directory() / "unrain.zip"
        with ZipFile(archive_path, "w") as archive:
            for path in paths:
                name, number = path.name, 1
                while name in archive.namelist():
                    number += 1
                    name = f"{path.stem}-{number}{path.suffix}"
                archive.write(path, name)
        return archive_path

    def strip_directories(self, message: str) -> str:
        """Returns `message` with each path in this storage reduced to its file name."""
        return re.sub(rf"{re.escape(str(self.root))}.\w{{32}}.((in|out)put.)?", "", message)
