"""Run with nothing else on the machine: `python -m benchmarks.scale [search] [idle] [length] [following] [growth]`."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from arbor_cli.view.text import print_table
from benchmarks.scale.fleet import idle, search
from benchmarks.scale.following import following
from benchmarks.scale.growth import growth
from benchmarks.scale.length import length

PARTS = {part.__name__: part for part in (search, idle, length, following, growth)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", type=PARTS.get)
for part in parser.parse_args().parts or PARTS.values():
    if part is None:
        parser.error(f"the parts are {', '.join(PARTS)}")
    with TemporaryDirectory() as root:
        columns, *rows = part(Path(root))
        print_table(columns, rows)
        print(flush=True)
