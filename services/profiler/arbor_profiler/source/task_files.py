"""The files that a specialist reads and edits. A command may be changing them meanwhile, so no link is followed."""

import errno
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from arbor_profiler.errors import Fault

MAX_FILE_BYTES = 2_000_000
_MAX_LINES = 2000  # to read at once
_MAX_CHARACTERS = 18_000  # likewise; a model is shown only the ends of a tool's answer beyond 20,000
_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC  # opening a pipe would block


@dataclass(frozen=True)
class TaskFile:
    root: Path  # on the host
    relative: Path
    shown_root: Path  # as the specialist names it

    def __str__(self) -> str:
        return str(self.shown_root / self.relative)

    @classmethod
    def locate(cls, path: str, roots: Mapping[Path, Path]) -> "TaskFile":
        """`roots` gives the host's folder for each that the specialist can name. The first that fits is taken."""
        named = Path(path)
        for shown_root, root in roots.items():
            is_inside = named.is_absolute() == shown_root.is_absolute() and named.is_relative_to(shown_root)
            if is_inside and ".." not in named.parts:
                return cls(root, named.relative_to(shown_root), shown_root)
        raise Fault("error", f"{path} lies outside your copy of the source, /original and /tmp, or has `..` in it")

    def show(self, first_line: int, lines: int) -> str:
        """A file's numbered lines, or a folder's listing."""
        with self._open(os.O_RDONLY) as descriptor:
            if stat.S_ISDIR(os.fstat(descriptor).st_mode):
                with os.scandir(descriptor) as entries:
                    listing = sorted(entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries)
                names = [os.fsencode(name).decode(errors="replace") for name in listing]
                return _page(names, max(first_line, 1), len(names))
        text = self.read_bytes().decode(errors="replace")
        rows = text.removesuffix("\n").split("\n")  # as compilers count, which `splitlines` does not
        numbered = [f"{number}\t{row}" for number, row in enumerate(rows, 1)]
        return _page(numbered, max(first_line, 1), lines or len(rows))

    def read_bytes(self) -> bytes:
        with self._open(os.O_RDONLY) as descriptor:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
                raise Fault("error", f"{self} is not a file of at most 2 MB")
            return os.read(descriptor, MAX_FILE_BYTES)

    def read_text(self) -> str:
        try:
            return self.read_bytes().decode()
        except UnicodeDecodeError as error:
            raise Fault("error", f"{self} is not UTF-8 text, at byte {error.start}") from None

    def write(self, data: bytes) -> None:
        with self._open(os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
            os.write(descriptor, data)

    @contextmanager
    def _open(self, flags: int) -> Iterator[int]:
        """Each folder is opened inside the one before it, so that no path can change under its check."""
        *folders, name = self.relative.parts or (".",)
        with ExitStack() as stack:

            def open_in(parent: int | None, part: str | Path, mode: int) -> int:
                descriptor = os.open(part, mode | _FLAGS, 0o666, dir_fd=parent)
                stack.callback(os.close, descriptor)
                return descriptor

            try:
                parent = open_in(None, self.root, os.O_RDONLY)
                for folder in folders:
                    if flags & os.O_CREAT:
                        with suppress(FileExistsError):
                            os.mkdir(folder, dir_fd=parent)
                    parent = open_in(parent, folder, os.O_RDONLY)
                yield open_in(parent, name, flags)
            except OSError as error:
                if error.errno == errno.ELOOP:
                    raise Fault("error", f"{self} is reached through a link, which may lead outside") from None
                raise Fault("error", f"{self}: {error.strerror}") from None


def _page(rows: list[str], first: int, count: int) -> str:
    wanted = rows[first - 1 :][:count]
    ends = accumulate(len(row) + 1 for row in wanted[:_MAX_LINES])
    fitting = sum(end <= _MAX_CHARACTERS for end in ends)
    chosen = wanted[:fitting]
    if wanted and not chosen:
        chosen = [f"{wanted[0][:_MAX_CHARACTERS]} [the rest of this line is left out]"]
    following = first + len(chosen)
    if len(chosen) < len(wanted):
        chosen.append(f"({len(rows)} lines in all; no more fit in one answer, so go on with first_line {following})")
    elif following <= len(rows) or not chosen:
        chosen.append(f"({len(rows)} lines in all)")
    return "\n".join(chosen)
