"""Start, continue and end a campaign."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from arbor_cli.commands.options import Budget, Id, Json, NoKnowledge
from arbor_schemas.errors import BadInput

if TYPE_CHECKING:
    from arbor_cli.campaign_file import Campaign

app = typer.Typer()


@app.command()
def demo(budget: Budget = None, no_knowledge: NoKnowledge = False, json: Json = False) -> None:
    """Fetch llama.cpp and a small model, and run a real campaign."""
    from arbor_cli import campaign_file
    from arbor_cli.commands.campaign import lifecycle
    from arbor_cli.home import Home
    from arbor_cli.local.demo import campaign

    if credentials := Home.locate().credentials:
        raise BadInput(
            f"the demo runs on this machine, but {credentials} connects to a deployment; "
            "unset ARBOR_CREDENTIALS, or set ARBOR_HOME to a folder without credentials"
        )
    lifecycle.start(campaign_file.load(campaign(), budget), use_knowledge=not no_knowledge, json=json)


@app.command(context_settings={"ignore_unknown_options": True})  # so that a forgotten -- gets the message below
def run(
    words: Annotated[list[str] | None, typer.Argument(metavar="FILE | -- COMMAND...")] = None,
    budget: Budget = None,
    no_knowledge: NoKnowledge = False,
    json: Json = False,
) -> None:
    """Run a campaign, from a campaign file or from the command that starts your server."""
    from arbor_cli.commands.campaign import lifecycle

    command = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    if command and words == command:
        campaign = _read_campaign(command, budget)
    elif words and len(words) == 1:
        campaign = _read_campaign(Path(words[0]), budget)
    else:
        raise BadInput(
            "run takes one campaign file, or a server's command after --; Arbor's own options go before the --:\n"
            "  arbor run campaign.yaml\n"
            "  arbor run --budget 30m -- llama-server -m model.gguf"
        )
    lifecycle.start(campaign, use_knowledge=not no_knowledge, json=json)


@app.command()
def check(file: Path, budget: Budget = None, json: Json = False) -> None:
    """Validate a campaign file, and print it with its defaults filled in. Launches nothing."""
    from arbor_cli import campaign_file
    from arbor_cli.view import text

    campaign = _read_campaign(file, budget)
    spec = campaign.spec
    if json:
        text.print_json(campaign_file.as_file(spec) | {campaign_file.NOTES_KEY: campaign.notes})
    else:
        text.print_lines(campaign_file.as_yaml(spec).splitlines())


@app.command()
def resume(campaign: Id = None, json: Json = False) -> None:
    """Continue an interrupted or paused campaign, with the rest of its budget. In a fleet, watch it again."""
    from arbor_cli.commands.campaign import lifecycle

    lifecycle.resume(campaign, json)


@app.command()
def stop(
    campaign: Id = None,
    now: Annotated[
        bool, typer.Option("--now", help="Measure nothing more, and end with the original command.")
    ] = False,
    json: Json = False,
) -> None:
    """End a campaign: confirm what it has found, compare that with the original, and print the result."""
    from arbor_cli.commands.campaign import lifecycle

    lifecycle.stop(campaign, now, json)


def _read_campaign(file_or_command: Path | list[str], budget: str | None) -> "Campaign":
    from arbor_cli.campaign_file import from_command, load
    from arbor_cli.commands.campaign.llama_server import with_program_path
    from arbor_cli.home import Home
    from arbor_cli.view import text

    fleet = Home.locate().credentials is not None
    if isinstance(file_or_command, Path):
        campaign = load(file_or_command, budget, fleet, with_program_path)
    else:
        campaign = from_command(file_or_command, budget, fleet, with_program_path)
    for note in campaign.notes:
        text.print_notice(f"Note: {note}.")
    if fleet and campaign.secrets:
        text.print_notice(
            f"Secrets stay on this machine: set {', '.join(campaign.secrets)} in each profiler's environment."
        )
    return campaign
