"""The commands that build a configuration. The user is handed the same commands that the trials ran."""

from itertools import pairwise

from arbor_schemas.measurements import Command
from arbor_schemas.settings import BUILD, Settings
from arbor_schemas.spec import Serve

OPTIONS = "{options}"
SOURCE = "{source}"


def cmake_folder(serve: Serve) -> str | None:
    """The FOLDER of `cmake --build FOLDER`, if the build has such a step."""
    for words in serve.build:
        program = words[0].rpartition("/")[2]
        for flag, value in pairwise(words):
            if program == "cmake" and flag == "--build":
                return value
    return None


def takes_options(serve: Serve) -> bool:
    """Whether build options can be passed to this build."""
    return cmake_folder(serve) is not None or _has_options_placeholder(serve)


def commands(serve: Serve, settings: Settings) -> list[list[str]]:
    """The build steps. Options replace `{options}`; without that placeholder, they get a CMake configure step."""
    options = [f"-D{key.removeprefix(BUILD)}={value}" for key, value in settings.items() if key.startswith(BUILD)]
    steps = [_with_options(words, options) for words in serve.build]
    build_folder = cmake_folder(serve)
    if options and build_folder and not _has_options_placeholder(serve):
        build_step = next(index for index, words in enumerate(steps) if "--build" in words)
        cmake = steps[build_step][0]
        steps.insert(build_step, [cmake, "-S", ".", "-B", build_folder, *options])
    return steps


def rebuild_commands(serve: Serve, settings: Settings, patch: str | None) -> list[Command]:
    """What the user must run in their own source tree, given the patch's file. Empty if no rebuild is needed."""
    has_options = any(key.startswith(BUILD) for key in settings)
    if not serve.source or not (patch or has_options):
        return []
    steps = [Command(words=tuple(words)).substitute(SOURCE, serve.source) for words in commands(serve, settings)]
    if patch:
        # Inside a larger repository, git would resolve the patch's paths from that repository's root.
        steps.insert(0, Command(words=("git", "apply", patch), env={"GIT_DIR": "/dev/null"}))
    return steps


def _has_options_placeholder(serve: Serve) -> bool:
    return any(OPTIONS in words for words in serve.build)


def _with_options(words: tuple[str, ...], options: list[str]) -> list[str]:
    expanded = []
    for word in words:
        expanded += options if word == OPTIONS else [word]
    return expanded
