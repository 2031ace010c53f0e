"""`arbor explain`."""

import re

from arbor_cli.commands.history.snapshots import read_campaign
from arbor_cli.commands.selection import UnknownCampaign
from arbor_cli.view import explanation, setting_explanation, text
from arbor_schemas.errors import BadInput
from arbor_schemas.state import State


def explain(subject: str, campaign: str | None, json: bool) -> None:
    if re.fullmatch(r"#?-?\d+", subject):
        _explain_node(read_campaign(campaign)[1], subject, json)
        return
    try:
        _, state = read_campaign(campaign)
    except UnknownCampaign as error:
        raise BadInput(f"{error}\nTo ask about one value, join it to the setting, as in --flag=value.") from None
    _explain_setting(state, subject, json)


def _explain_node(state: State, number: str, json: bool) -> None:
    node = next((node for node in state.nodes if str(node.id) == number.removeprefix("#")), None)
    if node is None:
        last = len(state.nodes) - 1
        raise BadInput(f"campaign {state.id} has no node {number!r}; give a number from arbor tree, 0 to {last}")
    if json:
        text.print_json(explanation.as_json(state, node))
    else:
        explanation.print_explanation(state, node)


def _explain_setting(state: State, word: str, json: bool) -> None:
    explained = setting_explanation.explain(state, word)
    if json:
        text.print_json(setting_explanation.as_json(state, explained))
    else:
        text.print_lines(setting_explanation.lines(state, explained))
