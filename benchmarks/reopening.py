"""How often does going on, again and again, end in a gain where there is none?

    python -m benchmarks.reopening [CAMPAIGNS]

Each campaign starts from the worst case: it has kept a change that does nothing. It is reopened until it claims a gain.
"""

import sys
from collections import Counter

from tests.support.reopening import false_keep, reopen

REOPENINGS = 4


def first_false_gain(seed: int) -> int | None:
    """After how many reopenings the campaign claimed a gain, if it did."""
    campaign = false_keep(seed)
    for count in range(REOPENINGS):
        if campaign.handed_back:
            return count
        reopen(campaign, launches=16).run()
    return REOPENINGS if campaign.handed_back else None


def main() -> None:
    campaigns = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    claims = Counter(map(first_false_gain, range(campaigns)))
    for count in range(REOPENINGS + 1):
        total = sum(claims[earlier] for earlier in range(count + 1))
        print(f"after {count} reopenings: {total} of {campaigns} claim a gain ({total / campaigns:.1%})")


if __name__ == "__main__":
    main()
