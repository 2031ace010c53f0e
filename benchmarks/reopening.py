"""How often going on, again and again, ends in a gain where there is none.

Each seeded campaign starts from the worst case: nothing helps its server, and yet it has kept a change.
"""

import argparse
from typing import NamedTuple

from tests.support.reopening import false_keep, reopen

REOPENINGS = 3


class Round(NamedTuple):
    """Of one campaign, up to one of its results."""

    claims_gain: bool
    launches: int
    confirmations: int
    finals: int


def rounds(seed: int) -> list[Round]:
    campaign = false_keep(seed)
    results = []
    for count in range(REOPENINGS + 1):
        state = reopen(campaign, launches=16).run().state if count else campaign.state
        purposes = [comparison.purpose for comparison in state.comparisons]
        results.append(
            Round(bool(campaign.handed_back), state.launches, purposes.count("confirm"), purposes.count("final"))
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=150)
    campaigns = map(rounds, range(parser.parse_args().campaigns))
    print("reopenings", *Round._fields, sep="\t")
    for count, same_round in enumerate(zip(*campaigns, strict=True)):
        print(count, *map(sum, zip(*same_round, strict=True)), sep="\t")


if __name__ == "__main__":
    main()
