"""Finds session files: in the harnesses' usual places, or under the paths that the user names."""

import glob
import os
from collections.abc import Iterable, Iterator

from proxy.config.program_settings import expanded
from proxy.config.programs import PROGRAMS

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".zst", ".db", ".sqlite")


def usual() -> list[str]:
    environment = {name: glob.escape(value) for name, value in os.environ.items()}
    groups = (expanded(group, program, environment) for program in PROGRAMS for group in program.sessions)
    found = (name for pattern in groups if pattern for name in sorted(glob.glob(pattern, recursive=True)))
    return _each_once(filter(os.path.isfile, found))


def under(paths: Iterable[str]) -> list[str]:
    """A path that is not a folder stays as it is, so that its reader says what is wrong with it."""
    return _each_once(name for path in paths for name in (_in_folder(path) if os.path.isdir(path) else [path]))


def _in_folder(folder: str) -> Iterator[str]:
    closed: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=closed.append):
        # Beside their sessions, harnesses keep large results, and a note on each sub-agent.
        folders[:] = sorted(set(folders) - {"tool-results"})
        wanted = (
            name for name in sorted(names) if name.lower().endswith(_SUFFIXES) and not name.endswith(".meta.json")
        )
        yield from filter(os.path.isfile, (os.path.join(parent, name) for name in wanted))
    yield from (error.filename for error in closed)


def _each_once(names: Iterable[str]) -> list[str]:
    return list({os.path.realpath(name): name for name in names}.values())
