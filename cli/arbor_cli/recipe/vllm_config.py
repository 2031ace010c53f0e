"""The answer as a file for `vllm serve --config`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from arbor_cli.recipe import arguments, config_entries, config_file
from arbor_cli.recipe.answers import Answer
from arbor_cli.recipe.arguments import Argument, ServerCommand
from arbor_cli.recipe.base import Options, Recipe, comments
from arbor_cli.recipe.config_file import CONFIG, ConfigFile
from arbor_cli.view.shell import portable_line
from arbor_profiler.command import wrappers
from arbor_schemas.errors import BadInput
from arbor_schemas.measurements import Command
from arbor_schemas.secrets import REFERENCE

_IN_CONTAINER = "/etc/vllm/config.yaml"


def write(answer: Answer, given: Options) -> Recipe:
    """A new file holds every argument that it can. The user's own gains only those that changed."""
    _check_can_write(answer, given)
    command = arguments.split(answer.command.words, answer.survey)
    own = config_file.read(answer, command, given)
    unchanged = arguments.split(answer.original.words, answer.survey).arguments if own else ()
    moved = [argument for argument in command.arguments if argument not in unchanged and _fits(argument, command)]
    left = [argument for argument in command.arguments if argument not in moved]
    start = Command(words=_start_words(answer, command, left, own, given.file), env=answer.command.env)
    notes = [*answer.notes(), *_variable_notes(answer, own)]
    if own is None:
        notes += _left_notes(left)
        header = comments([answer.title, *notes, f"Start with: {portable_line(start)}"])
        return Recipe(answer.title, header + config_entries.new_file(moved, answer.survey), tuple(notes), start)
    notes += _left_notes([argument for argument in left if argument not in unchanged])
    notes += _override_notes([argument for argument in unchanged if argument not in left])
    notes += config_file.edit_notes(own, answer, command)
    text = config_entries.edited_file(own, moved, answer.survey) if moved else own.text
    footer = "".join(line for line in comments(notes).splitlines(keepends=True) if line not in text)
    return Recipe(answer.title, text.removesuffix("\n") + "\n" + footer, tuple(notes), start, own.holds_secret)


def _check_can_write(answer: Answer, given: Options) -> None:
    campaign = answer.state.id
    if answer.survey.engine != "vllm":
        raise BadInput(f"campaign {campaign}'s engine is {answer.survey.engine}, not vLLM; choose another --format")
    if not arguments.shows_all_arguments(answer.command.words, answer.survey):
        raise BadInput(
            f"campaign {campaign} starts vLLM through a script, whose own flags would override a config file; "
            "--format flags lists what to change in it"
        )
    if given.file and given.file.suffix not in (".yaml", ".yml"):
        raise BadInput(f"vLLM reads only a file whose name ends in .yaml or .yml, not {given.file.name}; correct -o")


def _fits(argument: Argument, command: ServerCommand) -> bool:
    """The file has one key for a flag, knows only long names, and fills in no variable."""
    kin = [other for other in command.arguments if other.name.partition(".")[0] == argument.name.partition(".")[0]]
    is_repeated = [other.name for other in kin].count(argument.name) > 1
    # vLLM does not merge `-cc.a` with `--compilation-config.b`, as it would under one name.
    has_two_names = len({other.spelling.startswith("--") for other in kin}) > 1
    has_reference = any(REFERENCE.search(word) for word in argument.words)
    is_option = argument.name.startswith("--") and argument.name != CONFIG
    return is_option and not (is_repeated or has_two_names or has_reference)


def _start_words(
    answer: Answer, command: ServerCommand, left: Sequence[Argument], own: ConfigFile | None, file: Path | None
) -> tuple[str, ...]:
    container = wrappers.container_options(command.program)
    if own and (container or file is None):
        return (*command.program, *arguments.flatten(left))
    others = arguments.flatten([argument for argument in left if argument.name != CONFIG])
    path = file or Path("config.yaml")
    if not container:
        name = path if Path.cwd() == Path(answer.serve.cwd).absolute() or not file else path.absolute()
        return (*command.program, *others, CONFIG, str(name))
    mount = ("-v", f"{path.absolute() if file else './config.yaml'}:{_IN_CONTAINER}:ro")
    image = container.stop
    return (*command.program[:image], *mount, *command.program[image:], *others, CONFIG, _IN_CONTAINER)


def _variable_notes(answer: Answer, own: ConfigFile | None) -> Iterator[str]:
    already_set = answer.original.env if own else {}
    needed = [f"{name}={value}" for name, value in answer.command.env.items() if already_set.get(name) != value]
    if needed:
        yield f"A config file cannot set variables. Set these where the server starts: {' '.join(needed)}"


def _left_notes(left: Sequence[Argument]) -> Iterator[str]:
    if words := arguments.flatten([argument for argument in left if argument.name != CONFIG]):
        yield f"A config file cannot hold these, so they stay on the command line: {' '.join(words)}"


def _override_notes(replaced: Sequence[Argument]) -> Iterator[str]:
    if replaced:
        yield f"Remove these from your command, or they override this file: {' '.join(arguments.flatten(replaced))}"
