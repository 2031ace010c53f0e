"""A campaign's answer, in the formats that deployments take."""

from arbor_cli.recipe import answers, compose, kubernetes, scripts, vllm_config
from arbor_cli.recipe.base import Options, Recipe
from arbor_schemas.state import State

__all__ = ["Options", "Recipe", "write"]

_WRITERS = {
    "shell": scripts.shell,
    "flags": scripts.flags,
    "vllm-config": vllm_config.write,
    "compose": compose.write,
    "kubernetes": kubernetes.write,
}


def write(state: State, format: str, options: Options) -> Recipe:
    """Raises BadInput if the campaign has no answer, or the format cannot serve it."""
    return _WRITERS[format](answers.choose(state, options.load), options)
