"""vLLM's own argument parser, from its wheel, with the test bed's table of its flags. Only that one file is kept."""

import logging
import runpy
import subprocess
import sys
from functools import cache as memoized
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch
from zipfile import ZipFile

from arbor_cli.local.programs import cache
from tests.gpu_host import arguments, vllm

_FILE = "vllm/utils/argparse_utils.py"


def parse(words, as_module=False):
    """The options that `vllm serve` or `python -m` takes from these words, and from any config file that they name."""
    command, module = _parsers()
    words = list(map(str, words))
    options = vars(module.parse_args(words) if as_module else command.parse_args(["serve", *words]))
    options["model"] = options.pop("model_tag") or options["model"]
    return options


@memoized
def _parsers():
    file = cache.ensure(cache.root() / "programs" / f"vllm-parser-{vllm.VERSION}", _FILE, _unpack)
    with patch.dict(sys.modules, {"vllm.logger": SimpleNamespace(init_logger=logging.getLogger)}):
        parser = runpy.run_path(str(file))["FlexibleArgumentParser"]()
    serve = parser.add_subparsers().add_parser("serve")
    serve.add_argument("model_tag", nargs="?")
    arguments.add_flags(serve, vllm.NAME)
    return parser, serve


def _unpack(draft):
    with TemporaryDirectory() as folder:
        wheel = ["--only-binary=:all:", "--platform=manylinux_2_28_x86_64", f"vllm=={vllm.VERSION}"]
        download = ["download", "--quiet", "--no-deps", "--no-cache-dir", "--ignore-requires-python", "-d", folder]
        subprocess.run([sys.executable, "-m", "pip", *download, *wheel], check=True)
        with ZipFile(next(Path(folder).glob("*.whl"))) as archive:
            archive.extract(_FILE, draft)
