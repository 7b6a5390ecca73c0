"""Finds the user's own code, and packs it."""

from __future__ import annotations

import io
import os
import re
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from dask.utils import format_bytes
from pathspec import GitIgnoreSpec

from ..errors import SyncError, warn
from ..libraries import installed_in
from .installed import Installed
from .tools import without_credentials

MOST_BYTES = 50_000_000
MOST_FILES = 20_000
COMPILED = (".so", ".pyd", ".dylib", ".dll")
NEVER = GitIgnoreSpec.from_lines(
    [
        ".*",
        "*.env",
        "*.key",
        "*.p12",
        "*.pfx",
        "id_rsa*",
        "id_ecdsa*",
        "id_ed25519*",
        "credentials",
        "credentials.json",
        "!credentials/",
        "__pycache__",
        "*.pyc",
        "node_modules",
    ]
)
KEY = re.compile(
    rb"PRIVATE KEY( BLOCK)?-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}|"
    rb"\bA[KS]IA(?![A-Z0-9]{9}EXAMPLE)[A-Z2-7]{16}\b"
)
#: Build tools write it, git ignores it, and the package cannot be imported without it.
GENERATED = "_version.py"
#: The rest of a distribution's metadata tells where it came from, perhaps with a password.
METADATA = ("METADATA", "PKG-INFO", "entry_points.txt", "top_level.txt")


class Code:
    """The files for the root of the machines' import path, by their names there."""

    def __init__(
        self,
        own: Iterable[Installed],
        projects: Iterable[Path],
        ignored: Collection[str],
        script: Path | None = None,
    ) -> None:
        self.files: dict[str, Path] = {}
        self._ignored = _spec_of(pattern.replace("\\", "/") for pattern in ignored)
        self._gitignores = cache(_gitignores_of)
        self._tops: set[str] = set()
        # A script's own functions are sent with each task, and editing it should change no environment.
        self._script = script or Path(getattr(sys.modules["__main__"], "__file__", None) or "").absolute()
        # Ours goes along whatever git says, since tasks can refer to its classes.
        ours = Path(__file__).parents[1]
        self._add_installed(ours.parent, [path for path in ours.rglob("*") if path.is_file()])
        for folder in dict.fromkeys([*([script.parent] if script else []), *_own_folders()]):
            self._add_folder(folder)
        for each in own:
            self._add_distribution(each)
        for project in projects:
            self._add_folder(project / "src" if (project / "src").is_dir() else project)
        self._check_size()

    def _add_folder(self, folder: Path) -> None:
        libraries = {path.split("/")[0].removesuffix(".py") for path in installed_in(folder)}
        for path in sorted(folder.iterdir()):
            name = path.name.partition(".")[0]
            is_package = os.path.isfile(path / "__init__.py") or _is_imported_namespace(path)
            is_module = path.suffix in (".py", *COMPILED) and path != self._script
            if name.isidentifier() and name not in libraries and (is_package or is_module):
                self._add_top(path)

    def _add_distribution(self, installed: Installed) -> None:
        distribution = installed.distribution
        if installed.is_editable:
            # Some editable installs add an import hook, and no folder.
            listed = (distribution.read_text("top_level.txt") or "").split()
            # A project such as `acme-tools` may be the part `acme.tools` of a namespace.
            guessed = [installed.name.replace("-", "_"), installed.name.partition("-")[0]]
            for name in filter(str.isidentifier, listed or guessed):
                spec = None if name in sys.builtin_module_names else find_spec(name)
                for path in map(
                    Path, (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
                ):
                    if path.is_absolute() and path.exists() and not _is_pythons_own(path):
                        self._add_top(path, name)
        else:
            files = [
                file
                for file in distribution.files or []
                if file.parts[0] not in ("..", installed.folder.name)
            ]
            self._add_installed(installed.folder.parent, [installed.folder.parent / file for file in files])
        if not self._ignored.match_file(installed.name):
            for name in METADATA:
                if (installed.folder / name).is_file():
                    self.files[f"{installed.folder.name}/{name}"] = installed.folder / name

    def _add_installed(self, root: Path, paths: list[Path]) -> None:
        for path in paths:
            name = path.relative_to(root).as_posix()
            if not (NEVER.match_file(name) or self._ignored.match_file(name)) and path.is_file():
                self.files.setdefault(name, path)
                self._tops.add(name.split("/")[0])

    def _add_top(self, top: Path, package: str | None = None) -> None:
        """As in an import, the first of a name wins, but a namespace package has many parts."""
        name = package if package and top.is_dir() else top.name
        is_namespace = top.is_dir() and not (top / "__init__.py").exists()
        if name in self._tops and not is_namespace:
            return
        self._tops.add(name)
        for archived, path in self._walk(top, name, top.parent):
            self.files.setdefault(archived, path)
            if len(self.files) > MOST_FILES:
                raise SyncError(f"sync: your code has over {MOST_FILES:,} files; add {name} to sync_ignore")

    def _walk(self, path: Path, name: str, root: Path) -> Iterator[tuple[str, Path]]:
        slash = "/" if path.is_dir() else ""
        if self._ignored.match_file(name + slash) or NEVER.match_file(path.resolve().name + slash):
            return
        if NEVER.match_file(name + slash) or self._is_ignored_by_git(path, slash, root):
            if name.removesuffix(".py").replace("/", ".") in sys.modules:
                warn(f"sync: {name} is imported here, but git ignores it, so the machines will lack it")
        elif path.is_file():
            yield name, path
        # A link to a folder that holds it would never end.
        elif slash and path.resolve() not in [each.resolve() for each in path.parents]:
            for child in sorted(path.iterdir()):
                yield from self._walk(child, f"{name}/{child.name}", root)

    def _is_ignored_by_git(self, path: Path, slash: str, root: Path) -> bool:
        for folder, spec in self._gitignores(path.parent, root):
            # The nearest file that has a pattern for it decides.
            if (verdict := spec.check_file(path.relative_to(folder).as_posix() + slash).include) is not None:
                return verdict and path.name != GENERATED
        return False

    def _check_size(self) -> None:
        sizes = {name: path.stat().st_size for name, path in self.files.items()}
        if sum(sizes.values()) > MOST_BYTES:
            largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:5]
            raise SyncError(
                f"sync: your code and its data are over {MOST_BYTES // 10**6} MB; leave files out with "
                f"sync_ignore or .gitignore. The largest are "
                + ", ".join(f"{name} ({format_bytes(sizes[name])})" for name in largest)
            )

    def check_runs_on(self, platforms: Iterable[str], here: str | None) -> None:
        compiled = [name for name in self.files if name.endswith(COMPILED)]
        if compiled and (others := [platform for platform in platforms if platform != here]):
            raise SyncError(
                f"sync: {compiled[0]} is compiled for this computer, and the machines are {others[0]}; "
                "install its package from an index that has wheels for them, or add it to sync_ignore"
            )

    def archive(self) -> bytes:
        """The same files give the same bytes, whatever their dates."""
        packed = io.BytesIO()
        with ZipFile(packed, "w") as archive:
            archive.comment = os.fsencode(self._script.name if self._script.is_file() else "")
            for name, path in sorted(self.files.items()):
                if KEY.search(content := path.read_bytes()):
                    warn(f"sync: {name} holds a key, so it is left out; give secrets by reference in env=")
                    continue
                if path.name in METADATA:
                    content = without_credentials(content.decode(errors="replace")).encode()
                entry = ZipInfo(name)
                entry.create_system, entry.external_attr = 3, 0o644 << 16
                archive.writestr(entry, content, ZIP_DEFLATED)
        return packed.getvalue()


def _is_pythons_own(path: Path) -> bool:
    """Links are resolved, since Homebrew's Python has two names for its folder."""
    usual = [*site.getsitepackages(), site.getusersitepackages(), os.path.dirname(os.__file__)]
    usual += [sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"), f"{sys.base_prefix}/DLLs"]
    prefixes = {Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()}
    # On Windows, `getsitepackages` includes the prefix, which can hold editable projects.
    folders = {Path(each).resolve() for each in usual} - prefixes
    return path.resolve() in prefixes or any(map(path.resolve().is_relative_to, folders))


def _own_folders() -> list[Path]:
    """The script's or notebook's folder, those of editable installs, and `PYTHONPATH`."""
    folders = dict.fromkeys(Path(entry).absolute() for entry in sys.path)
    return [folder for folder in folders if folder.is_dir() and not _is_pythons_own(folder)]


def _spec_of(lines: Iterable[str]) -> GitIgnoreSpec:
    """As git does, it passes over a line that is no pattern."""
    patterns = []
    for line in lines:
        with suppress(ValueError):
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(patterns)


def _is_imported_namespace(path: Path) -> bool:
    """Any folder could be a namespace package, such as one of data, so only one that is in use counts."""
    return str(path) in list(getattr(sys.modules.get(path.name), "__path__", []))


def _gitignores_of(folder: Path, root: Path) -> list[tuple[Path, GitIgnoreSpec]]:
    """Nearest first, up to the repository's top, or else the project's."""
    above = [root, *root.parents]
    top = next(
        (each for mark in (".git", "pyproject.toml") for each in above if (each / mark).exists()), root
    )
    found = []
    for each in (folder, *folder.parents):
        if each.is_relative_to(top) and (each / ".gitignore").is_file():
            spec = _spec_of((each / ".gitignore").read_text("utf-8-sig", "replace").splitlines())
            # Someone who works in an ignored folder, such as scratch/, still means its modules.
            if each not in root.parents or not spec.match_file(f"{root.relative_to(each).as_posix()}/"):
                found.append((each, spec))
    return found
