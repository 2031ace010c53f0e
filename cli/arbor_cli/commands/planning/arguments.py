"""Look at a campaign before it starts."""

from typing import Annotated

import typer

from arbor_cli.commands.options import Budget, Json, NoKnowledge

app = typer.Typer()

Source = Annotated[list[str] | None, typer.Argument(metavar="FILE | -- COMMAND...")]
_TAKES_COMMAND = {"ignore_unknown_options": True}  # so that a forgotten -- gets a message of its own


@app.command(context_settings=_TAKES_COMMAND)
def plan(words: Source = None, budget: Budget = None, no_knowledge: NoKnowledge = False, json: Json = False) -> None:
    """Show the devices, what would be tried and skipped, and what the budget buys. Launches nothing."""
    from arbor_cli.commands.campaign import reading
    from arbor_cli.commands.planning.preview import make_plan
    from arbor_cli.view import text
    from arbor_cli.view.plan import plan_lines

    campaign = reading.announce(reading.read(reading.required_source(words, "plan"), budget))
    made = make_plan(campaign, use_knowledge=not no_knowledge)
    if json:
        text.print_json(made)
    else:
        text.print_lines(plan_lines(made))


@app.command(context_settings=_TAKES_COMMAND)
def check(words: Source = None, budget: Budget = None, json: Json = False) -> None:
    """Validate a campaign file or a command, and print the campaign with its defaults filled in. Launches nothing."""
    from arbor_cli import campaign_file
    from arbor_cli.commands.campaign import reading
    from arbor_cli.view import text

    campaign = reading.announce(reading.read(reading.required_source(words, "check"), budget))
    spec = campaign.spec
    if json:
        text.print_json(campaign_file.as_file(spec) | {campaign_file.NOTES_KEY: campaign.notes})
    else:
        text.print_lines(campaign_file.as_yaml(spec).splitlines())
