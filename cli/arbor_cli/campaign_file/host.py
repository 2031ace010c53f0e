"""What a campaign needs of this machine, checked before anything is launched."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from arbor_cli.campaign_file.commands import leading_variables, option
from arbor_cli.campaign_file.problems import Problem, choose_from
from arbor_cli.campaign_file.secret_shapes import UNSEEN, is_secret
from arbor_cli.campaign_file.secrets import texts
from arbor_schemas import build_commands
from arbor_schemas.build_commands import SOURCE
from arbor_schemas.references import REFERENCE
from arbor_schemas.spec import Serve, Spec

FETCHED = "llama-server"
ELSEWHERE = {"docker", "podman", "nerdctl", "apptainer", "singularity", "kubectl", "ssh"}  # their paths are not ours
DOWNLOADS = ("-mu", "--model-url", "-hf", "-hfr", "--hf-repo")  # with these, -m says where the model is saved


def check_references(spec: Spec) -> None:
    for place, owner, text in texts(spec):
        for name in REFERENCE.findall(text):
            if name not in os.environ:
                # In a password with a dollar in it, the "name" is part of the password.
                whole = f"${{{name}}}" in (text, text.partition("=")[2])
                hidden = not whole and (is_secret(owner, text) or is_secret(*text.partition("=")[::2]))
                what = "a variable in it" if hidden else f"${{{name}}}"
                raise Problem(place, f"{what} is not set; export it, or write \\$ for a dollar sign")


def engine(serve: Serve) -> str:
    from arbor_profiler import engines

    if serve.engine == "auto":
        return engines.detect(serve)
    if serve.engine not in engines.NAMES:
        raise Problem("serve.engine", f"not known; {choose_from(serve.engine, ['auto', *engines.NAMES])}")
    return serve.engine


def has_gpu(serve: Serve) -> bool:
    from arbor_profiler.host import hardware

    hidden = serve.env.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return serve.devices is not None or (not hidden and hardware.gpu_count() > 0)


def existing(path: str, folder: Path, field: str, kind: str = "file") -> str:
    """The absolute path. os.path answers False where pathlib raises, as for a name that is too long."""
    full = os.path.abspath(folder / os.path.expanduser(path))  # noqa: PTH100, PTH111
    if not (os.path.isdir if kind == "folder" else os.path.isfile)(full):
        raise Problem(field, f"there is no {kind} {full}; correct the path (a relative one starts at {folder})")
    return full


def with_source(serve: Serve, folder: Path) -> Serve:
    if serve.source is None:
        if any(SOURCE in text for text in (*serve.command, *serve.env.values())):
            raise Problem("serve.command", "holds {source}; name that tree in serve.source")
        return serve
    if serve.stop:
        raise Problem("serve.source", "cannot go with serve.stop: a container would not run the patched copy")
    source = existing(serve.source, folder, "serve.source", "folder")
    _check_harness(serve, Path(source).resolve())
    readable = tuple(str(folder / Path(path).expanduser()) for path in serve.readable)
    return serve.model_copy(update={"source": os.path.realpath(source), "readable": readable})


def _check_harness(serve: Serve, source: Path) -> None:
    for index, word in enumerate(leading_variables(serve.microbench or ())[1]):
        path = Path(os.path.realpath(Path(serve.cwd, word.replace(SOURCE, str(source)))))
        runs = (index == 0 and "/" in word) or (os.path.isfile(path) and ".so" not in path.name)  # noqa: PTH113
        if runs and path.is_relative_to(source):
            raise Problem("serve.microbench", f"{word} lies in serve.source, where a patch could alter it; move it out")


def check_commands(spec: Spec, installed_here: bool) -> None:
    serve = spec.serve
    _check_wrapper(serve)
    if any(knob.build for knob in spec.knobs) and not build_commands.takes_options(serve):
        raise Problem("knobs", "a build option needs serve.build to be cmake --build, or to hold {options}")
    if installed_here:
        _check_installed(spec)
    if serve.engine == "custom":
        _check_port(serve)


def _check_installed(spec: Spec) -> None:
    serve = spec.serve
    if serve.source and not shutil.which("git"):
        raise Problem("serve.source", "needs git to apply patches; install it")
    if serve.command[0] != FETCHED and SOURCE not in serve.command[0]:  # the build may yet make it
        _check_program([word for word in serve.command if word != "{env}"], serve, "serve.command")
    helpers = {"serve.stop": serve.stop, "serve.profile": serve.profile}
    for field, words in {**helpers, "goal.accuracy.command": spec.goal.accuracy.command}.items():
        if words:
            _check_program(words, serve, field)
    if serve.engine == "llama.cpp":
        _check_model(serve)


def _check_wrapper(serve: Serve) -> None:
    from arbor_profiler.command import wrappers

    words, container = serve.command, wrappers.container(serve.command)
    for placeholder in (wrappers.ARGS, wrappers.ENV):
        if sum(word.count(placeholder) for word in words) > 1:
            raise Problem("serve.command", f"holds {placeholder} twice; keep the one where changes should go")
    if wrappers.ARGS in words[: container.stop + 1] or words == (wrappers.ENV,):
        raise Problem("serve.command", "has a placeholder too early; {args} goes after the program, or the image")
    if wrappers.ENV in words[container.stop :] and container:
        raise Problem("serve.command", "has {env} after the image; put it among the container's options")
    if container and not serve.stop:
        raise Problem(
            "serve.stop",
            "is needed, since a container outlives its client; start it with --name trial, "
            "and write stop: docker rm -f trial",
        )
    published = container and option(words[: container.stop], "-p", "--publish")
    if (published or wrappers.quoted(words)) and not _placed(serve):
        raise Problem("serve.command", "does not say where the port goes; write -p {port}:8000, or --port {port}")


def _placed(serve: Serve) -> bool:
    return any("{port}" in text for text in (*serve.command, *serve.env.values()))


def _check_program(command: Sequence[str], serve: Serve, field: str) -> None:
    variables, words = leading_variables(command)
    program = _resolved(words[0])
    if "/" in program:
        path = existing(program, Path(serve.cwd), field)
        if not os.access(path, os.X_OK):
            raise Problem(field, f"{path} is not executable; run chmod +x on it, or put its interpreter first")
    elif not shutil.which(program, path=_search_path({**serve.env, **variables}, serve.cwd)):
        beside = os.access(Path(serve.cwd, program), os.F_OK) and program
        remedy = f"write ./{program} for the one in {serve.cwd}" if beside else "install it, or give its path"
        raise Problem(field, f"the program {words[0]!r} is not on PATH; {remedy}")


def _search_path(env: Mapping[str, str], cwd: str) -> str:
    folders = _resolved(env["PATH"]).split(os.pathsep) if "PATH" in env else os.get_exec_path()
    return os.pathsep.join(str(Path(cwd, folder)) for folder in folders)


def _check_model(serve: Serve) -> None:
    names = [Path(word).name for word in serve.command]
    start = next((index for index, name in enumerate(names) if name.startswith(FETCHED)), 0)
    words = serve.command[start:]
    wrapped = not names[start].startswith(FETCHED)  # a script may run it anywhere
    if not wrapped and ELSEWHERE.isdisjoint(names[: start + 1]) and not option(words, *DOWNLOADS):
        model = option(words, "-m", "--model")
        if model is not None and SOURCE not in model:
            existing(_resolved(model), Path(serve.cwd), "serve.command", "model file")


def _check_port(serve: Serve) -> None:
    if not _placed(serve) and not option(serve.command, "--port"):
        raise Problem(
            "serve.command",
            "does not say where the server's port goes; write {port} there, as in --port {port}, "
            "or set serve.engine if it wraps a known engine",
        )


def _resolved(text: str) -> str:
    """With the user's own variables filled in. A lifted secret's name stays, as messages repeat the result."""
    return REFERENCE.sub(lambda match: match[0] if is_secret(match[1], UNSEEN) else os.getenv(match[1], match[0]), text)
