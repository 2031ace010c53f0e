"""A specialist of your own: arbor serve specialist --class examples/specialist.py:Unroller"""

import re
from pathlib import Path

from arbor_specialists import Proposal, Specialist, TaskBrief


class Unroller(Specialist):
    """Asks the compiler to unroll the first loop of the hottest function. The gates decide whether that helps."""

    name = "unroller"
    domain = "compiler"

    def work(self, brief: TaskBrief, source: Path | None) -> Proposal | None:
        if source is None or brief.profile is None or not brief.profile.kernels:
            return None
        function = re.split(r"[<(]", brief.profile.kernels[0].name)[0].rpartition("::")[2]
        loop = re.compile(rf"\b{re.escape(function)}\([^;{{]*\) *\{{.*?\n(?= *for \()", re.DOTALL)
        for file in sorted(path for path in source.rglob("*") if path.suffix in (".c", ".cpp")):
            text = file.read_text(errors="surrogateescape")
            if found := loop.search(text):
                edited = f"{text[: found.end()]}#pragma GCC unroll 4\n{text[found.end() :]}"
                file.write_text(edited, errors="surrogateescape")
                return Proposal(title=f"unroll {function}", summary=f"Unrolled its first loop, in {file.name}.")
        return Proposal(escalation=f"{function} is not defined in this source tree.")
