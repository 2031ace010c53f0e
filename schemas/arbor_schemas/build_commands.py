"""The commands that build a configuration. The result hands back the very ones that were run."""

from itertools import pairwise

from arbor_schemas.measurements import Command
from arbor_schemas.settings import BUILD, Settings
from arbor_schemas.spec import Serve

OPTIONS, SOURCE = "{options}", "{source}"


def folder(serve: Serve) -> str | None:
    """That of `cmake --build FOLDER`."""
    cmake = (words for words in serve.build if words[0].rpartition("/")[2] == "cmake")
    return next((name for words in cmake for flag, name in pairwise(words) if flag == "--build"), None)


def takes_options(serve: Serve) -> bool:
    return folder(serve) is not None or any(OPTIONS in words for words in serve.build)


def commands(serve: Serve, settings: Settings) -> list[list[str]]:
    """Options go at `{options}`; without it, into a CMake step of their own."""
    options = [f"-D{key.removeprefix(BUILD)}={value}" for key, value in settings.items() if key.startswith(BUILD)]
    steps = [[part for word in words for part in (options if word == OPTIONS else [word])] for words in serve.build]
    if options and not any(OPTIONS in words for words in serve.build) and (name := folder(serve)):
        place = next(index for index, words in enumerate(steps) if "--build" in words)
        steps.insert(place, [steps[place][0], "-S", ".", "-B", name, *options])
    return steps


def for_user(serve: Serve, settings: Settings, patch: str | None) -> list[Command]:
    """What to run in their own tree, given the patch's file. Nothing, if their build will do."""
    if not serve.source or not (patch or any(key.startswith(BUILD) for key in settings)):
        return []
    # Inside a larger repository, git would look for the patch's paths from that one's root.
    applying = [Command(words=("git", "apply", patch), env={"GIT_DIR": "/dev/null"})] if patch else []
    return applying + [Command(words=tuple(words)).filled(SOURCE, serve.source) for words in commands(serve, settings)]
