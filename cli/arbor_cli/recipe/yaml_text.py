"""YAML that means the same to its readers. vLLM and Kubernetes read YAML 1.1, where `off` and `1:30` are no strings."""

from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString


def load(text: str) -> Any:
    return _as_vllm_reads().load(text)


def editor() -> YAML:
    """Keeps comments, order and quotes, and folds no line."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.allow_duplicate_keys = True
    yaml.width = 10**6
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def dump(data: object, yaml: YAML | None = None) -> str:
    stream = StringIO()
    (yaml or editor()).dump(data, stream)
    return stream.getvalue()


def node(value: object) -> Any:
    """The value, spelt as YAML 1.1 needs it, to go into a document of the editor's."""
    return editor().load(dump([value], _as_vllm_reads()).partition("---")[2])[0]


def quoted(text: str) -> Any:
    return DoubleQuotedScalarString(text)


def _as_vllm_reads() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)
    yaml.allow_duplicate_keys = True
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    return yaml
