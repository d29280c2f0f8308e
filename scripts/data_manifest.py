"""Reads configs/datasets.toml, and finds each data set's source files."""

import hashlib
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from unrain.media.listing import get_natural_sort_key


class Input(Struct, frozen=True, forbid_unknown_fields=True):
    """Files in a Git repository or, without one, in the directory of local files."""

    path: str  # `*` matches within a directory name or file name, and `{}` also names the item
    repository: str | None = None
    commit: str = ""
    name: str | None = None  # of the single item, if `path` has no `{}`
    names: frozenset[str] | None = None  # selects items
    excluded_names: frozenset[str] = frozenset()
    ground_truth_path: str | None = None
    start_seconds: float = 0.0  # of a clip


class DataSet(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Literal["files", "photos", "clips", "rainy-clips", "rainy-pairs", "lens-pairs"]
    credit: str
    terms: str
    checksum: str
    inputs: tuple[Input, ...]
    max_size: int = 1280  # of the longer edge of photos and clips
    min_size: int = 0  # photos with a shorter edge below this are omitted


class SourceFile(NamedTuple):
    path: Path  # in `clone`, if there is one
    blob_id: str  # Git's hash of the content
    clone: Path | None

    def read_bytes(self) -> bytes:
        if self.clone:
            return run_git(self.clone, "cat-file", "blob", self.blob_id)
        return self.path.read_bytes()


class Item(NamedTuple):
    """One photo, pair or clip. Several `files` are the frames of a clip."""

    name: str
    files: list[SourceFile]
    ground_truth: SourceFile | None
    start_seconds: float


def read_manifest(path: Path) -> dict[str, DataSet]:
    """Returns the data sets of the TOML file at `path`, by their output directory."""
    return msgspec.toml.decode(path.read_bytes(), type=dict[str, DataSet])


def run_git(clone: Path, *arguments: str) -> bytes:
    """Returns the output of Git with `arguments` in the repository `clone`."""
    return subprocess.check_output(["git", "-C", clone, *arguments])


def compute_checksum(items: list[Item]) -> str:
    """Returns the SHA-256 of the sorted blob IDs of the files of `items`."""
    files = (file for item in items for file in (*item.files, item.ground_truth) if file)
    return hashlib.sha256("".join(sorted(file.blob_id for file in files)).encode()).hexdigest()


@dataclass(frozen=True)
class SourceFinder:
    clone_directory: Path
    local_directory: Path
    remote: str  # a URL in which `{}` stands for OWNER/NAME

    def find_items(self, source: Input) -> Iterator[Item]:
        """Yields the items of `source`. Raises FileNotFoundError if it has none."""
        pattern = re.escape(source.path).replace(r"\*", "[^/]*").replace(r"\{\}", "([^/]+?)")
        files = self._list_commit(source) if source.repository else self._list_local_files(source)
        files_by_name = defaultdict(list)
        for path in sorted(files, key=lambda path: get_natural_sort_key(Path(path))):
            if match := re.fullmatch(pattern, path):
                files_by_name[source.name or match[1]].append(files[path])
        if not files_by_name:
            origin = source.repository or self.local_directory
            raise FileNotFoundError(f"no file in {origin} matches {source.path}")
        for name, matches in files_by_name.items():
            if name in (source.names or files_by_name) and name not in source.excluded_names:
                partner = source.ground_truth_path and source.ground_truth_path.format(name)
                yield Item(name, matches, files[partner] if partner else None, source.start_seconds)

    def _list_commit(self, source: Input) -> dict[str, SourceFile]:
        clone = self.clone_directory / str(source.repository).replace("/", "+")
        if not clone.exists():
            subprocess.run(["git", "init", "--quiet", "--bare", clone], check=True)
        if subprocess.run(["git", "-C", clone, "cat-file", "-e", source.commit]).returncode:
            url = self.remote.format(source.repository)
            run_git(clone, "fetch", "--quiet", "--depth=1", url, source.commit)
        listing = run_git(clone, "ls-tree", "-r", "-z", source.commit).decode(errors="replace")
        entries = re.findall(r"\d+ blob (\w+)\t([^\0]+)", listing)
        return {path: SourceFile(Path(path), blob_id, clone) for blob_id, path in entries}

    def _list_local_files(self, source: Input) -> dict[str, SourceFile]:
        files = {}
        for template in filter(None, [source.path, source.ground_truth_path]):
            for path in self.local_directory.glob(template.format("*")):
                content = path.read_bytes()
                blob_id = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
                files[path.relative_to(self.local_directory).as_posix()] = SourceFile(
                    path, blob_id, None
                )
        return files
