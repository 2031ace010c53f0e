"""The answer as a Kubernetes Deployment with one container."""

import re
from collections.abc import Iterator
from typing import Any

from arbor_cli.campaign_file.commands import flag_value
from arbor_cli.campaign_file.container_ports import LOOPBACK_HOSTS
from arbor_cli.recipe import containers, yaml_text
from arbor_cli.recipe.answers import Answer
from arbor_cli.recipe.base import Options, Recipe, comments
from arbor_cli.recipe.containers.base import HUB_CACHE, Container
from arbor_cli.recipe.docker_run import Mount, Option
from arbor_cli.recipe.yaml_text import quoted
from arbor_cli.view.shell import MAY_BE_EMPTY
from arbor_schemas.errors import BadInput
from arbor_schemas.secrets import REFERENCE

_SHARED_MEMORY = "/dev/shm"
_GPU_RESOURCES = {"cuda": "nvidia.com/gpu", "rocm": "amd.com/gpu"}
# The pod's port, its shared memory and the GPUs' device plugin stand for these options of `docker run`.
_NOT_NEEDED = re.compile(r"--(ipc|network|restart) .*|--device /dev/(kfd|dri).*|--group-add (video|render)")


def write(answer: Answer, given: Options) -> Recipe:
    container = containers.describe(answer, given)
    if REFERENCE.search(container.image):
        raise BadInput(f"Kubernetes fills in no variable in an image's name, {container.image}; give --image")
    # A pod may mount a path only once, and has shared memory of its own.
    container.mounts = [mount for mount in container.mounts if mount.target.rstrip("/") != _SHARED_MEMORY]
    name = quoted(container.name)
    volumes = list(_volumes(container))
    pod = {
        "enableServiceLinks": False,  # a Service called vllm would set VLLM_PORT, which vLLM cannot parse
        "containers": [_container(container, [mount for mount, _ in volumes])],
        "volumes": [volume for _, volume in volumes],
    }
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        },
    }
    notes = (*container.notes, *_notes(container, answer))
    return Recipe(answer.title, comments([answer.title, *notes]) + yaml_text.dump(deployment), notes)


def _container(container: Container, mounts: list[dict[str, Any]]) -> dict[str, Any]:
    resource = _GPU_RESOURCES.get(container.gpu_kind)
    health = {"httpGet": {"path": container.health_path, "port": "http"}}
    fields = {
        "name": "server",
        "image": quoted(container.image),
        "command": [_text(word) for word in container.entry_point],
        "args": [_text(word) for word in container.args],
        "workingDir": container.folder and quoted(container.folder),
        "env": list(_environment(container)),
        "ports": [{"name": "http", "containerPort": container.port}],
        "resources": resource and {"limits": {resource: container.gpus}},
        # SGLang's answer to /health takes over a second.
        "readinessProbe": (health if container.health_path else {"tcpSocket": {"port": "http"}})
        | {"timeoutSeconds": 10},
        "volumeMounts": mounts,
    }
    return {key: value for key, value in fields.items() if value}


def _environment(container: Container) -> Iterator[dict[str, Any]]:
    """The secrets come first, since $(NAME) sees only the variables before it."""
    hub_token = ["HF_TOKEN"] if container.needs_hub_cache and "HF_TOKEN" not in container.env else []
    for name in dict.fromkeys([*container.references, *hub_token]):
        source: dict[str, object] = {"name": quoted(container.name), "key": quoted(name)}
        if name in MAY_BE_EMPTY and not _is_inside_text(name, container):
            source["optional"] = True
        yield {"name": quoted(name), "valueFrom": {"secretKeyRef": source}}
    for name, value in container.env.items():
        if value != "${" + name + "}":
            yield {"name": quoted(name), "value": _text(value)}


def _is_inside_text(name: str, container: Container) -> bool:
    """Kubernetes would leave the $(NAME) of an unset variable as it stands."""
    texts = [*container.args, *(value for key, value in container.env.items() if key != name)]
    return any(name in REFERENCE.findall(text) for text in texts)


def _volumes(container: Container) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each as the container mounts it, and as the pod defines it."""
    memory = {"medium": "Memory", "sizeLimit": quoted(_quantity(container.shared_memory))}
    yield {"name": "shm", "mountPath": _SHARED_MEMORY}, {"name": "shm", "emptyDir": memory}
    if container.needs_hub_cache:
        yield {"name": "models", "mountPath": HUB_CACHE}, {"name": "models", "emptyDir": {}}
    for number, mount in enumerate(container.mounts, 1):
        name = f"files-{number}"
        inside = {"name": name, "mountPath": quoted(mount.target), "readOnly": mount.read_only}
        yield inside, {"name": name, **_source(mount)}


def _source(mount: Mount) -> dict[str, Any]:
    if mount.is_volume:
        return {"persistentVolumeClaim": {"claimName": quoted(re.sub(r"[_.]", "-", mount.source.lower()))}}
    if not mount.source.startswith("/") or REFERENCE.search(mount.source + mount.target):
        raise BadInput(f"Kubernetes can mount only a fixed, absolute path, not {mount.source}; choose another --format")
    return {"hostPath": {"path": quoted(mount.source)}}


def _quantity(size: str) -> str:
    """Docker's sizes are in powers of 1024."""
    match = re.fullmatch(r"([\d.]+) ?([kmgt]?)i?b?", size.lower())
    if match is None:
        raise BadInput(f"Kubernetes needs a fixed size of shared memory, not {size}; choose another --format")
    return match[1] + (f"{match[2].upper()}i" if match[2] else "")


def _notes(container: Container, answer: Answer) -> Iterator[str]:
    if container.gpus:
        yield f"It was measured on {answer.survey.hardware.name}: add a nodeSelector if the cluster has other GPUs."
    if container.chosen_gpus:
        yield f"Your command chose GPU {', '.join(container.chosen_gpus)}, but here Kubernetes chooses."
    if (address := flag_value(container.args, "--host")) in LOOPBACK_HOSTS:
        yield f"Change --host {address} to 0.0.0.0: nothing outside a pod, not even its probe, reaches its loopback."
    elif container.host_address in LOOPBACK_HOSTS:
        yield "Every pod of the cluster can reach it, not only its own host: add a NetworkPolicy if that matters."
    if container.references:
        literals = " ".join(f'--from-literal={name}="${name}"' for name in container.references)
        yield f"The file holds no secret. First run: kubectl create secret generic {container.name} {literals}"
    if container.needs_hub_cache:
        yield "Each new pod downloads the model. To keep it, make the volume `models` a persistentVolumeClaim."
    if container.mounts:
        yield f"The node must have these, as paths or claims: {', '.join(mount.source for mount in container.mounts)}."
    if left_out := [option for option in container.other_options if _is_needed(option)]:
        yield f"Add these options of your command yourself: {' '.join(map(str, left_out))}"


def _is_needed(option: Option) -> bool:
    return not _NOT_NEEDED.fullmatch(str(option))


def _text(text: str) -> Any:
    """Kubernetes fills in each $(NAME). Any other dollar sign is doubled."""
    parts = REFERENCE.split(text)  # text and names alternate
    return quoted("".join(f"$({part})" if index % 2 else part.replace("$", "$$") for index, part in enumerate(parts)))
