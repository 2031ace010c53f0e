"""What lies in a home's `prepared` and `cache` folders, and which of it may go.

Items are judged one at a time, as they are asked for, so that each is deleted right after it was found to be unused.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from arbor_cli.commands import summaries
from arbor_cli.commands.cleaning import disk
from arbor_cli.commands.cleaning.needs import Needs
from arbor_eventstore import locks
from arbor_profiler.cleanup import USERS_SUFFIX
from arbor_schemas.members import Role

Kind = Literal["model", "builds", "workspace", "cache", "other"]

_MODEL = re.compile(r".+-[0-9a-f]{12}-\w+\.(gguf|partial)")
_SQL_LOCK = "lock"


class Item(NamedTuple):
    kind: Kind
    paths: tuple[Path, ...]  # the first is the one to show
    reason: str = ""  # to keep it


def items(home: Path, needs: Needs) -> Iterator[Item]:
    yield from _inside(home / "prepared", partial(_prepared, needs))
    yield from _inside(home / "cache", _cache)


def _inside(folder: Path, judge: Callable[[Path], Iterator[Item]]) -> Iterator[Item]:
    """A link may lead to files that are not Arbor's, so none is followed or deleted."""
    if folder.is_symlink():
        yield _link(folder)
    elif folder.is_dir():
        for path in sorted(folder.iterdir()):
            yield from [_link(path)] if path.is_symlink() else judge(path)


def _link(path: Path) -> Item:
    return Item("other", (path,), "it is a symbolic link, which is never followed")


def _foreign(path: Path) -> Item:
    return Item("other", (path,), "Arbor did not make it")


def _prepared(needs: Needs, path: Path) -> Iterator[Item]:
    if path.name == "sources":
        yield from _inside(path, partial(_of_campaign, needs, "builds"))
    elif path.name == "workspaces":
        yield from _inside(path, partial(_of_campaign, needs, "workspace"))
    elif _MODEL.fullmatch(path.name) and path.is_file():
        yield from _model(needs, path)
    elif path.suffix != USERS_SUFFIX and path.exists():
        yield _foreign(path)


def _of_campaign(needs: Needs, kind: Kind, path: Path) -> Iterator[Item]:
    """Builds are in a folder named ID, with their compile caches. A workspace is named ID-TASK."""
    if path.name.startswith(disk.DELETED):
        yield Item(kind, (path,))
        return
    campaign = path.name.rpartition("-")[0] if kind == "workspace" else path.name
    yield Item(kind, (path,), needs.of_campaign(campaign) or needs.of_commands(f"{path.parent.name}/{path.name}"))


def _model(needs: Needs, file: Path) -> Iterator[Item]:
    users = Path(f"{file}{USERS_SUFFIX}")
    lock = locks.try_acquire_folder(file.parent)  # a profiler holds it while it writes a model
    with lock or nullcontext():
        reasons = [needs.of_commands(file.name), *(needs.of_campaign(user.name) for user in sorted(users.glob("*")))]
        if not lock and not users.exists():
            reasons.append("a model is being prepared")
        yield Item("model", (file, users), next(filter(None, reasons), ""))


def _cache(path: Path) -> Iterator[Item]:
    if path.name == "sql":
        yield from _inside(path, _sql_cache)
    elif path.name == summaries.FILE_NAME:
        yield Item("cache", (path,), "the next command would read the whole log to make it again")
    elif path.name in get_args(Role) and path.is_file():  # each is read whole, at a start
        yield Item("cache", (path,))
    elif not path.name.startswith(".arbor-"):  # a fold that is being written
        yield _foreign(path)


def _sql_cache(folder: Path) -> Iterator[Item]:
    """The lock's file stays, since a query may be waiting for it."""
    if not (folder / _SQL_LOCK).is_file():
        yield _foreign(folder)
        return
    lock = locks.try_acquire(folder / _SQL_LOCK)
    with lock or nullcontext():
        for path in sorted(folder.iterdir()):
            if path.name != _SQL_LOCK:
                yield Item("cache", (path,), "" if lock else "a query is using it")
