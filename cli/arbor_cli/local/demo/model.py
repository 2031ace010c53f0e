"""The demo's model: downloaded as its makers publish it, and converted once for llama.cpp."""

from pathlib import Path

from arbor_cli.local.programs import cache
from arbor_schemas.errors import Failed

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def fetch(repository: str = REPOSITORY) -> Path:
    """An F16 GGUF file of a SmolLM2 model, in the user's cache."""
    name = repository.rpartition("/")[2]
    file = f"{name}-F16.gguf"

    def build(staging: Path) -> None:
        from arbor_cli.local.demo.convert import convert

        checkpoint = _download(repository)
        cache.print_progress(f"Converting {name} to GGUF")
        convert(checkpoint, staging / file, name)

    return cache.ensure(cache.root() / "models" / repository.replace("/", "--"), file, build)


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    cache.print_progress(f"Fetching {repository} from Hugging Face")
    try:
        paths = [hf_hub_download(repository, file) for file in FILES]
    except Exception as error:  # errors of the hub, its HTTP library and the disk share no narrower base
        raise Failed(
            f"Could not download {repository}: {error}\nCheck the connection, or set HF_ENDPOINT to a mirror."
        ) from error
    return Path(paths[0]).parent
