"""From the words that a user typed to a campaign, with its notes printed."""

import sys
from pathlib import Path

from arbor_cli.campaign_file import Campaign, from_command, load
from arbor_cli.commands.campaign.llama_server import with_program_path
from arbor_cli.home import Home
from arbor_cli.view import text
from arbor_schemas.errors import BadInput


def file_or_command(words: list[str] | None) -> Path | list[str] | None:
    """None if the words are neither one file, nor a command after `--`."""
    command = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    if command and words == command:
        return command
    return Path(words[0]) if words and len(words) == 1 else None


def required_source(words: list[str] | None, command: str) -> Path | list[str]:
    """`command` is Arbor's own, for the message."""
    source = file_or_command(words)
    if source is None:
        raise BadInput(
            f"{command} takes one campaign file, or a server's command after --; "
            "Arbor's own options go before the --:\n"
            f"  arbor {command} campaign.yaml\n"
            f"  arbor {command} --budget 30m -- llama-server -m model.gguf"
        )
    return source


def in_fleet() -> bool:
    return Home.locate().credentials is not None


def read(source: Path | list[str], budget: str | None) -> Campaign:
    if isinstance(source, Path):
        return load(source, budget, in_fleet(), with_program_path)
    return from_command(source, budget, in_fleet(), with_program_path)


def announce(campaign: Campaign) -> Campaign:
    """Prints its notes, and returns it."""
    for note in campaign.notes:
        text.print_notice(f"Note: {note}.")
    if in_fleet() and campaign.secrets:
        text.print_notice(
            f"Secrets stay on this machine: set {', '.join(campaign.secrets)} in each profiler's environment."
        )
    return campaign
