"""What Compose and Kubernetes both need to know of a container."""

import re
from dataclasses import dataclass, field

from arbor_cli.campaign_file.container_ports import DEFAULT_PORTS
from arbor_cli.recipe.answers import Answer
from arbor_cli.recipe.arguments import ServerCommand
from arbor_cli.recipe.base import Options
from arbor_cli.recipe.docker_run import Mount, Option
from arbor_schemas.errors import BadInput
from arbor_schemas.secrets import REFERENCE

HUB_CACHE = "/root/.cache/huggingface"
SHARED_MEMORY = "16g"  # a limit, and no reservation. Tensor parallelism fails on a container's default of 64 MB


@dataclass
class Container:
    name: str
    image: str
    entry_point: list[str]  # empty for the image's own
    args: list[str]
    env: dict[str, str]
    port: int  # that the server listens on
    host_port: int
    host_address: str = ""  # empty for every address
    gpu_kind: str = "cpu"
    gpus: int = 0
    chosen_gpus: list[str] = field(default_factory=list)  # where the user's command names them
    shared_memory: str = SHARED_MEMORY  # as Docker writes a size
    mounts: list[Mount] = field(default_factory=list)
    folder: str = ""  # where relative paths start
    needs_hub_cache: bool = False
    health_path: str = ""
    other_options: list[Option] = field(default_factory=list)  # of the user's `docker run`
    notes: list[str] = field(default_factory=list)

    @property
    def references(self) -> list[str]:
        """The names of the secrets, and of other variables that the user left to the host."""
        texts = [*self.entry_point, *self.args, *self.env.values()]
        return list(dict.fromkeys(name for text in texts for name in REFERENCE.findall(text)))


def check_image_is_built(answer: Answer, given: Options) -> None:
    if answer.build_steps and not given.image:
        raise BadInput(
            "the answer needs a build of its own (--format shell has the steps); name its image with --image"
        )


def port_of(answer: Answer, command: ServerCommand) -> int:
    """Wherever the command had `{port}`, it now has 8000."""
    has_placeholder = any("{port}" in text for text in (*answer.serve.command, *answer.serve.env.values()))
    in_force = "8000" if has_placeholder else answer.survey.settings.get("--port")
    port = str(command.value("--port") or in_force or DEFAULT_PORTS.get(answer.survey.engine, ""))
    if not port.isdecimal():
        raise BadInput(f"a container needs a fixed port, and the command has {port or 'none'}; use --format shell")
    return int(port)


def name_for(answer: Answer) -> str:
    """A DNS label, which suits Compose too."""
    label = re.sub(r"[^a-z0-9]+", "-", answer.state.spec.name.lower())[:50].strip("-")
    return label if label[:1].isalpha() else f"server-{label}".rstrip("-")
