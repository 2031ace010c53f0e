"""What it costs to decide, follow and report a campaign as it grows: `python -m benchmarks.scale.long_campaign`.

The log is of random screens, with a confirmation that fails after every twentieth. The real voters then take over.
Times are CPU seconds, which other work on the host changes little.
"""

import random
import sys
import time
from collections import defaultdict
from statistics import median

from arbor_cli.report import markdown, pages
from arbor_cli.report.sources import Source
from arbor_cli.view import progress
from arbor_cli.view.text import print_table
from arbor_cli.view.tree import tree_lines
from arbor_cli.view.updates import describe_changes
from arbor_schemas import events as e
from arbor_schemas.spec import Budget, Workload
from arbor_schemas.views.summary import node_rows
from benchmarks.scale.long_log import screen
from benchmarks.search.families import make_server
from tests.support import script
from tests.support.sim import Campaign

_SCREENS_A_CONFIRMATION = 20
_REAL_LAUNCHES = 3  # before the stop


def grown(launches):
    world = make_server("cliffs", 0).world(0.05)
    world.options |= {"workload": Workload(concurrency=8, requests=16), "budget": Budget(time=3e7, launches=10**5)}
    campaign = Campaign(world)
    campaign.run(until=lambda state: state.launches == 2 and not state.pending)
    draw = random.Random(0)
    while campaign.state.launches < launches:
        for _ in range(_SCREENS_A_CONFIRMATION):
            screen(campaign, draw.sample(campaign.state.actions, 3))
        sound = next(trial for trial in campaign.state.trials[::-1] if trial.verdict == "sound")
        node = script.add_node(campaign, sound.settings)
        script.compare(campaign, node)
        campaign.must("orchestrator", e.NodeClosed(node=node, outcome="reverted", reason="not confirmed"))
    return campaign


def measure(campaign):
    """Runs the campaign to its end. Returns the times of each step."""
    seconds = defaultdict(list)

    def timed(name, step, *arguments):
        start = time.process_time()
        outcome = step(*arguments)
        if outcome:
            seconds[name].append(time.process_time() - start)
        return outcome

    stop_at = campaign.state.launches + _REAL_LAUNCHES
    while not campaign.state.result:
        before = campaign.state
        if before.launches >= stop_at and not before.stop:
            campaign.must("operator", e.StopRequested())
        acted = timed("review", campaign.critic) or campaign.specialist() or campaign.profiler()
        assert acted or timed("decide", campaign.orchestrator), "the campaign is stuck"
        timed("follow", _live_frame, before, campaign.state)
    for _ in range(3):
        timed("HTML report", pages.campaign_sections, Source(campaign.ledger, "finished", b""))
        timed("Markdown report", markdown.document, Source(campaign.ledger, "finished", b""))
    return seconds


def _live_frame(before, state):
    return describe_changes(before, state), progress.overview(state, state.clock), tree_lines(node_rows(state))


def main(sizes):
    measure(grown(20))  # pays for the imports
    columns = [measure(grown(launches)) for launches in sizes]
    rows = [[step, *(f"{median(c[step]):.3f} ({max(c[step]):.2f})" for c in columns)] for step in columns[0]]
    print_table(["median (longest), s", *(f"{launches} launches" for launches in sizes)], rows)


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [500, 2000])
