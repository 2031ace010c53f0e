"""Finds where a source tree defines each kernel, or else launches it. It goes by the text, and compiles nothing."""

import os
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from arbor_profiler.profiling import symbols
from arbor_profiler.profiling.symbols import Symbol
from arbor_schemas.profiles import Kernel

_HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".inc", ".inl")
_SUFFIXES = (*_HOST_SUFFIXES, ".cu", ".cuh", ".hip", ".py")
_SKIPPED_FOLDERS = {"test", "tests", "benchmark", "benchmarks", "docs", "examples", "node_modules", "CMakeFiles"}
_MAX_FILE_BYTES = 4_000_000
_MAX_PATH_LENGTH = 200
_SYSTEM_LIBRARY = re.compile(r"\[|ld-|lib(c|m|gomp|i?omp5?|pthread|stdc\+\+|gcc_s|python[\d.]*)[.-]")
_GENERATED = re.compile(r"triton_(poi|red|per|tem|for|unk)_")  # by torch.compile
_SAMPLED_FRAME = re.compile(r"(\S+) \((.+\.py)(?::(\d{1,9}))?\)")  # py-spy's
_PLATFORM_FOLDERS = {"x86_64": "x86", "aarch64": "arm", "arm64": "arm", "ppc64le": "powerpc", "riscv64": "riscv"}
_PARAMETERS = r"\s*\((?:[^(){};]|\([^(){};]*\))*\)"

Finder = Callable[[str, str], int | None]  # from a file's path and text to an offset in it


@dataclass(frozen=True)
class _Search:
    word: str  # only a file that has it is examined
    find: Finder


@dataclass
class SourceTree:
    folder: Path
    name: str  # of the user's own folder, by which a trace's paths know it
    device: str  # cpu, cuda or rocm

    def locate(self, kernels: Sequence[Kernel]) -> list[Kernel]:
        """The kernels, with their origins, files and call sites."""
        paths = list(self._paths())
        definitions = [self._definition_search(kernel) for kernel in kernels]
        calls = [_call_search(kernel) for kernel in kernels]
        places = self._run([search for search in (*definitions, *calls) if search], paths)
        located = []
        for kernel, definition, call in zip(kernels, definitions, calls, strict=True):
            file = self._likeliest(places.get(definition, []), kernel)
            callers = (self._own_frame(frame, paths) for frame in kernel.callers)
            call_site = next(filter(None, callers), "")
            if not file and not call_site:
                call_site = self._likeliest(places.get(call, []), kernel)
            origin = "source" if file else "generated" if _GENERATED.match(kernel.name) else "binary"
            located.append(kernel.model_copy(update={"origin": origin, "file": file, "call_site": call_site}))
        return located

    def _paths(self) -> Iterator[str]:
        for folder, folders, files in os.walk(self.folder):
            folders[:] = sorted(name for name in folders if name not in _SKIPPED_FOLDERS and name[0] != ".")
            if "pyvenv.cfg" in files:
                folders.clear()
            for name in sorted(files):
                path = str(Path(folder, name).relative_to(self.folder))
                if name.endswith(_SUFFIXES) and len(path) < _MAX_PATH_LENGTH and path.isprintable():
                    yield path

    def _read(self, path: str) -> str:
        file = self.folder / path
        with suppress(OSError):
            if not file.is_symlink() and file.is_file() and file.stat().st_size < _MAX_FILE_BYTES:
                return file.read_text(errors="replace")
        return ""

    def _run(self, searches: list[_Search], paths: list[str]) -> dict[_Search | None, list[str]]:
        """Each file is read once, for all the searches."""
        places: dict[_Search | None, list[str]] = {search: [] for search in searches}
        for path in paths:
            text = self._read(path)
            for search in searches:
                if search.word in text and (offset := search.find(path, text)) is not None:
                    line = text.count("\n", 0, offset) + 1
                    places[search].append(f"{path}:{line}")
        return places

    def _definition_search(self, kernel: Kernel) -> _Search | None:
        if frame := _SAMPLED_FRAME.fullmatch(kernel.name):
            name, file, line = frame.groups()
            find = partial(_python_function, name.rpartition(".")[2], int(line or 0))
            return _Search("", lambda path, text: find(text) if self._is_same(file, path) else None)
        symbol = symbols.parse(kernel.name)
        if not symbol.name or _SYSTEM_LIBRARY.match(kernel.library):
            return None
        if self.device == "cpu":
            return _Search(symbol.name, lambda path, text: _host_function(symbol, path, text))
        return _Search(symbol.stem, lambda path, text: _device_function(symbol, path, text))

    def _own_frame(self, frame: str, paths: list[str]) -> str:
        """The line is the trace's own: it was recorded from this tree."""
        file, _, line = frame.rpartition(":")
        matches = [path for path in paths if self._is_same(file, path)]
        return f"{min(matches, key=len)}:{line}" if matches else ""

    def _is_same(self, traced: str, path: str) -> bool:
        """A trace's path is absolute, or starts at an entry of Python's own path."""
        own = f"/{self.name}/{path}"
        return own.endswith(f"/{traced}") or traced.endswith(own)

    def _likeliest(self, places: list[str], kernel: Kernel) -> str:
        """One name is often defined once for each back end and each processor."""
        library = kernel.library.removeprefix("lib").partition(".")[0]
        platform_folder = _PLATFORM_FOLDERS.get(platform.machine(), "")
        other_platforms = {*_PLATFORM_FOLDERS.values(), "loongarch", "s390", "wasm"} - {platform_folder}

        def rank(place: str) -> tuple[bool, ...]:
            folders = PurePosixPath(place).parts[:-1]
            in_library = any(library.startswith(folder) for folder in folders[1:])
            is_for_amd = bool(re.search(r"rocm|aiter|hip\b", place))
            is_foreign = not other_platforms.isdisjoint(folders)
            return is_foreign, not in_library, platform_folder not in folders, is_for_amd != (self.device == "rocm")

        return min(places, key=rank, default="")


def _python_function(name: str, line: int, text: str) -> int | None:
    """A file's classes share names such as `forward`, so the nearest to the frame's line is taken."""
    line_start = sum(len(row) + 1 for row in text.split("\n")[: max(line - 1, 0)])
    if not name.isidentifier():  # `<lambda>`, `<listcomp>` or `<module>`
        return line_start if line_start < len(text) else None
    definitions = [match.start() for match in re.finditer(rf"\bdef {name}[(\[]", text)]
    return min(definitions, key=lambda offset: abs(offset - line_start), default=None)


def _host_function(symbol: Symbol, path: str, text: str) -> int | None:
    if not path.endswith(_HOST_SUFFIXES):
        return None
    pattern = re.compile(rf"(?<=[\s*&:]){symbol.name}{_PARAMETERS}[\s\w]{{0,40}}\{{")
    return _in_scope(symbol, pattern, text)


def _device_function(symbol: Symbol, path: str, text: str) -> int | None:
    if not path.endswith(".py"):
        pattern = re.compile(rf"__global__[^;{{}}]{{0,400}}?\b(?P<name>{symbol.name})\s*\([^;{{}}]*\{{")
        return _in_scope(symbol, pattern, text)
    if symbol.scope:
        return None
    pattern = re.compile(rf"@[\w.]*jit\b[^@]{{0,400}}?\bdef (?P<name>{symbol.name}|{symbol.stem})\(")
    return _offset(pattern, text)


def _in_scope(symbol: Symbol, pattern: re.Pattern[str], text: str) -> int | None:
    """Libraries share plain names such as `elementwise_kernel`, so the namespace or class must match too."""
    if not symbol.scope:
        return _offset(pattern, text)
    opening = rf"\b(namespace|class|struct)\s+(\w+::)*{symbol.scope}\b[^;{{]*\{{"
    scope = re.search(rf"{opening}|\b{symbol.scope}::{symbol.name}{_PARAMETERS}[\s\w]{{0,40}}\{{", text)
    return _offset(pattern, text, scope.start()) if scope else None


def _call_search(kernel: Kernel) -> _Search | None:
    """Without Python frames: the code of the engine's own operator, or a call of a function named as the kernel is."""
    operator = kernel.shapes[0].operator if kernel.shapes else ""
    namespace, _, name = operator.partition("::")
    stem = symbols.parse(kernel.name).stem
    if name.isidentifier() and namespace.isidentifier() and namespace != "aten":
        pattern = re.compile(rf"\bops\.{namespace}\.{name}\b|^def _?{name}\(", re.MULTILINE)
    elif stem and kernel.name.startswith(stem) and "_" in stem.strip("_") and not kernel.library:
        name = stem.lstrip("_")
        pattern = re.compile(rf"^[ \t]+(?:[\w, ]+ = |return )?[\w.]*\b_?{name}[(\[]", re.MULTILINE)
    else:
        return None
    return _Search(name, lambda path, text: _offset(pattern, text) if path.endswith(".py") else None)


def _offset(pattern: re.Pattern[str], text: str, start: int = 0) -> int | None:
    match = pattern.search(text, start)
    return match.start(pattern.groupindex.get("name", 0)) if match else None
