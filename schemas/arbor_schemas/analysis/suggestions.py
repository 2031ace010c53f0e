"""Which of the settings that a model or a specialist suggests are safe to launch, and why the others are not."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from arbor_schemas import build_commands
from arbor_schemas.settings import BUILD, ENV, PATCH, Settings, Value, as_number
from arbor_schemas.state import State
from arbor_schemas.survey import Survey

MAX_SETTINGS = 16  # from one task
_MAX_KEY_LENGTH = 100

# Neither holds a path, a URL or a reference to a secret.
_PLAIN_VALUE = re.compile(r"[\w+-][\w.,+-]{0,63}")
_OPTION_LIST = re.compile(r"[\w+-][\w.,:= +-]{0,159}")  # such as `-O3 -mtune=native` or `expandable_segments:True`

# Flags that choose what a server loads, runs or listens on.
_UNSAFE_FLAG = re.compile(
    r"host|port|key|token$|file|path|dir|url|repo|model$|log|trust|plugin|middleware|class|cls|rpc"
)
# Variables that do so with a mere number, or that choose the devices.
_UNSAFE_VARIABLE = re.compile(
    r"(^|_)(HOST|PORT|TRUST|INSECURE|UNSAFE|DEV_MODE|WEIGHTS_ONLY|RUNTIME_LORA)(_|$)|VISIBLE_DEVICES|DEVICE_ORDINAL"
)
_UNSAFE_FLAG_REASON = "it may choose what the server loads, runs or listens on; list it under `knobs` to try it"
# Flags and variables that change how answers are sampled, prompted or accepted, which a greedy probe may not see.
_CHANGES_ANSWERS = re.compile(
    r"^--(temp|typical.*|seed|samplers|sampl(er|ing).seq|(n.)?predict)$"
    r"|[-_:](top[-_][kpn]|min[-_]p([-_]|$))|temperature|greedy|do.sample|ignore.eos"
    r"|^--(dry|xtc|dynatemp|repeat|adaptive)-|mirostat|penalty|logit.bias|generation.config|sampling.(defaults|params)"
    r"|template|jinja|reasoning|think|override|accept|rejection|synthetic|simulate",
    re.IGNORECASE,
)
# The only fields of a flag's JSON that may be set. Others can change the model, its sampling or its prompts.
_TUNING_FIELDS = {
    "--compilation-config": re.compile(
        r"mode|\w*cudagraph\w*|compile_(sizes|mm_encoder)|custom_ops|use_inductor_graph_partition|pass_config\.\w+"
    ),
    "--attention-config": re.compile(r"(\w+_)?backend|flash_attn_\w+|flex_attn_\w+|use_trtllm_attention"),
    "--kernel-config": re.compile(r"\w+_backend|enable_\w+_(autotune|warmup)|ir_op_priority\.\w+"),
    "--speculative-config": re.compile(
        r"method|num_speculative_tokens|prompt_lookup_(min|max)|draft_tensor_parallel_size|parallel_drafting"
        r"|enforce_eager|(attention|moe)_backend|suffix_decoding_\w+"
    ),
}

# These load no code, whatever their values, so they need no sandbox.
_TUNING_VARIABLE = re.compile(
    r"PYTORCH_(CUDA_|HIP_)?ALLOC_CONF|CUDA_DEVICE_MAX_CONNECTIONS|GPU_MAX_HW_QUEUES|MALLOC_ARENA_MAX"
    r"|OMP_(NUM_THREADS|PROC_BIND|PLACES|WAIT_POLICY|SCHEDULE)"
    r"|NCCL_(ALGO|PROTO|BUFFSIZE|NTHREADS|(MIN|MAX)_(NCHANNELS|CTAS))"
)
_COMPILER_FLAGS_OPTION = re.compile(r"CMAKE_(C|CXX|CUDA|HIP)_FLAGS(_RELEASE)?")
_ANY_TOOL_FLAGS = re.compile(r"\w*FLAGS\w*")
_SWITCH = re.compile(r"on|off|true|false|yes|no", re.IGNORECASE)
# These take one of a few words. In any other, a word could name a program or a module.
_CHOICE = re.compile(r"\w*_(BACKEND|KERNEL|IMPL|ALGO|MODE|LEVEL|D?TYPE|VENDOR|ARCH|ARCHITECTURES|TARGETS)")
_TUNING_COMPILER_FLAG = re.compile(
    r"-O[0-3s]|-DNDEBUG|-m(arch|tune|cpu|prefer-vector-width)=[\w.+-]+|-m(no-)?(avx|amx|sse|fma|f16c|bmi)[\w.-]*"
    r"|-f(no-)?(unroll-loops|lto|plt|omit-frame-pointer|tree-vectorize|semantic-interposition)"
)


class Suggested(NamedTuple):
    accepted: Settings  # under their canonical names
    rejected: dict[str, str]  # the reason for each, under the name that its author gave


def split(state: State, settings: Mapping[str, Value]) -> Suggested:
    """Every suggested setting is either accepted or rejected."""
    assert state.survey is not None
    accepted = Settings()
    rejected = {}
    for name, written in settings.items():
        key, value = canonical(state.survey, name, written)
        reason = rejection(state, key, value)
        if reason is None and key in accepted:
            reason = f"it is a second value for {key}; give one"
        if reason is None and len(accepted) == MAX_SETTINGS:
            reason = f"a task may suggest {MAX_SETTINGS} settings at most"
        if reason is None:
            accepted[key] = value
        else:
            rejected[name] = reason
    return Suggested(accepted, rejected)


def canonical(survey: Survey, name: str, value: Value) -> tuple[str, Value]:
    """A setting as Arbor names it, from the ways in which it is written for a shell, for CMake or for the engine."""
    if value is True and "=" in name:
        name, _, value = name.partition("=")
    if flag := survey.flag(name):
        is_negated = name in flag.negations and isinstance(value, bool)
        return flag.names[0], not value if is_negated else value
    stem, dot, field = name.partition(".")
    if dot and (flag := survey.flag(stem.replace("_", "-"))):
        return f"{flag.names[0]}.{field}", str(value).lower() if isinstance(value, bool) else value
    if name.startswith("-D"):
        name = BUILD + name.removeprefix("-D")
    elif name.startswith("CMAKE_") or BUILD + name in survey.settings:
        name = BUILD + name
    if name.startswith(BUILD) and isinstance(value, bool):
        return name, "ON" if value else "OFF"
    return survey.canonical(name), value


def rejection(state: State, key: str, value: Value) -> str | None:
    """Why this canonical setting will not be launched. None if it may be."""
    if state.survey is None:
        return "the host has not been surveyed yet"
    if len(key) > _MAX_KEY_LENGTH:
        return f"its name is longer than {_MAX_KEY_LENGTH} characters"
    if key.startswith(PATCH):
        return "a patch is not a setting; edit the source instead"
    if state.is_banned(key, value):
        return "the user has banned it"
    if state.is_frozen(key, value):
        return "goal.frozen covers it"
    if models := _models_on_offer(state, key):
        return None if value in models else "it takes only the models in serve.checkpoints and serve.draft_models"
    is_plain = isinstance(value, bool) or _PLAIN_VALUE.fullmatch(value) is not None
    if is_plain and _is_playbook_key(state, key) and not _ANY_TOOL_FLAGS.search(key):
        return None
    if not key.startswith(BUILD) and _CHANGES_ANSWERS.search(key):
        return "it may change the answers in ways that the accuracy probe cannot see; list it under `knobs` to try it"
    if key.startswith((ENV, BUILD)):
        return _variable_rejection(state, key, value)
    if not is_plain:
        return (
            "a flag's value must be one word of at most 64 letters, digits and . , + - _; "
            "give a field of a JSON value as --flag.field"
        )
    if not state.survey.flags and state.patchable:
        return _unlisted_flag_rejection(key, value)
    return _flag_rejection(state.survey, key, value)


def _variable_rejection(state: State, key: str, value: Value) -> str | None:
    """Nobody reviews these, and the user runs the result outside the sandbox, so none may name code to run."""
    name = key.partition(":")[2]
    if not re.fullmatch(r"\w+", name):
        return "its name may hold only letters, digits and _"
    if not _OPTION_LIST.fullmatch(str(value)):
        return "its value must be at most 160 letters, digits, spaces and . , : = + - _, so no path"
    serve = state.spec.serve
    if key.startswith(BUILD) and not (serve.source and build_commands.takes_options(serve)):
        return "a build option needs serve.source, and a serve.build with `cmake --build` or {options}"
    if _only_tunes(key, name, str(value)):
        return None
    if not state.patchable:
        return "it could run other code, and this campaign has no sandbox; list it under `knobs` to try it"
    if key.startswith(ENV) and _UNSAFE_VARIABLE.search(name):
        return "it may choose the server's devices, or what it trusts or listens on; list it under `knobs` to try it"
    if _ANY_TOOL_FLAGS.fullmatch(name):
        return "only tuning flags such as -O3 and -march are tried, in CMAKE_CXX_FLAGS and its like; patch in others"
    if key.startswith(f"{ENV}LLAMA_ARG_"):
        return "it stands for a flag; give the flag"
    if not _names_no_code(name, str(value)):
        return "its value could name code to run; give a number, ON or OFF, or list it under `knobs` to try it"
    return None


def _names_no_code(name: str, value: str) -> bool:
    is_choice = _CHOICE.fullmatch(name) and re.fullmatch(r"\w[\w-]*", value)
    return bool(is_choice or _SWITCH.fullmatch(value)) or as_number(value) is not None


def _only_tunes(key: str, name: str, value: str) -> bool:
    if key.startswith(ENV):
        return _TUNING_VARIABLE.fullmatch(name) is not None
    is_compiler_flags = _COMPILER_FLAGS_OPTION.fullmatch(name) is not None
    return is_compiler_flags and all(_TUNING_COMPILER_FLAG.fullmatch(word) for word in value.split())


def _unlisted_flag_rejection(key: str, value: Value) -> str | None:
    """A custom server's flags are unknown to Arbor, but not to a specialist who has read its source."""
    if not re.fullmatch(r"--\w[\w-]*", key):
        return "write a flag as --name, a variable as env:NAME, or a build option as build:NAME"
    if _UNSAFE_FLAG.search(key):
        return _UNSAFE_FLAG_REASON
    if not isinstance(value, bool) and as_number(value) is None:
        return "what its value names is unknown; give a number, true or false, or list it under `knobs` to try it"
    return None


def _flag_rejection(survey: Survey, key: str, value: Value) -> str | None:
    stem, _, field = (key, "", "") if survey.flag(key) else key.partition(".")
    flag = survey.flag(stem)
    if flag is None:
        return f"this engine has no flag {stem}"
    if _UNSAFE_FLAG.search(key):
        return _UNSAFE_FLAG_REASON
    if field:
        return _field_rejection(stem, field, value) if flag.takes_value else f"{stem} is a switch, and has no fields"
    if flag.takes_value == isinstance(value, bool):
        return "it takes a value" if flag.takes_value else "it is a switch; give true or false"
    return None


def _field_rejection(flag: str, field: str, value: Value) -> str | None:
    if not re.fullmatch(r"\w+(\.\w+)*", field):
        return "a field's name may hold only letters, digits and _"
    if "." in str(value) and as_number(value) is None:
        return "its value could name a Python object or a host; list it under `knobs` to try it"
    if flag not in _TUNING_FIELDS or not _TUNING_FIELDS[flag].fullmatch(field):
        return "it is not a field that is known only to tune speed; list it under `knobs` to try it"
    return None


def _models_on_offer(state: State, key: str) -> set[Value]:
    """The models that the user named for this setting. It takes no others, since a model can bring its own code."""
    named = {*state.spec.serve.checkpoints, *state.spec.serve.draft_models}
    return {action.value for action in state.actions if action.key == key and action.value in named}


def _is_playbook_key(state: State, key: str) -> bool:
    playbook_offers = (offer for offer in state.offers if offer.source == "playbook")
    return any(action.key == key for offer in playbook_offers for action in offer.actions)
