"""Reads what `bench` or `compare` was given, and starts its campaign."""

from dataclasses import replace
from pathlib import Path

from arbor_cli.campaign_file import Campaign
from arbor_cli.commands import gating
from arbor_cli.commands.campaign import lifecycle, reading
from arbor_cli.commands.campaign.llama_server import with_program_path
from arbor_cli.commands.campaign.mode import Mode
from arbor_cli.commands.measuring import rival, running_server
from arbor_schemas.errors import BadInput

_BENCH_USAGE = (
    "bench takes one campaign file, a server's command after --, or --url; Arbor's own options go before the --:\n"
    "  arbor bench campaign.yaml\n"
    "  arbor bench -- llama-server -m model.gguf\n"
    "  arbor bench --url http://127.0.0.1:8000 [workload.yaml]"
)


def bench(
    words: list[str] | None,
    url: str | None,
    model: str | None,
    launches: int,
    budget: str | None,
    require: list[str] | None,
    json: bool,
) -> None:
    required = gating.parse(require)
    source = reading.file_or_command(words)
    if url is None:
        if source is None:
            raise BadInput(_BENCH_USAGE)
        if model is not None:
            raise BadInput("--model goes with --url; a command names its own model, after the --")
        campaign = _without_knobs(reading.read(source, budget))
    elif isinstance(source, list) or (words and source is None):
        raise BadInput(_BENCH_USAGE)
    else:
        campaign = running_server.campaign(url, model, source, budget, reading.in_fleet())
        url = campaign.spec.serve.command[0]  # without its credentials
    _check_launches(campaign, launches, f"--launches {launches}")
    _start(campaign, Mode("bench", url=url, repeats=launches), required, json)


def compare(file_a: Path, file_b: Path, pairs: int, budget: str | None, require: list[str] | None, json: bool) -> None:
    required = gating.parse(require)
    first = _without_knobs(reading.read(file_a, budget))
    second = reading.read(file_b, None)
    if not reading.in_fleet():
        second = replace(second, spec=with_program_path(second.spec))
    campaign, serve = rival.combine(first, second, file_b)
    _check_launches(campaign, 1 + 2 * pairs, f"--pairs {pairs}")
    _start(campaign, Mode("compare", rival=serve, repeats=pairs), required, json)


def _without_knobs(campaign: Campaign) -> Campaign:
    if not campaign.spec.knobs:
        return campaign
    spec = campaign.spec.model_copy(update={"knobs": ()})
    return replace(campaign, spec=spec, notes=(*campaign.notes, "knobs is ignored, since nothing is tuned"))


def _check_launches(campaign: Campaign, needed: int, option: str) -> None:
    allowed = campaign.spec.budget.launches
    if needed > allowed:
        raise BadInput(
            f"{option} takes {needed} launches, and budget.launches is {allowed}; raise that, or ask for fewer"
        )


def _start(campaign: Campaign, mode: Mode, required: gating.Required, json: bool) -> None:
    lifecycle.start(reading.announce(campaign), use_knowledge=False, json=json, mode=mode, required=required)
