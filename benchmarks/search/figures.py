"""Shares of the best gain, as the rows of a Markdown table."""

from statistics import fmean, median


def mean_and_median(shares):
    return f"{fmean(shares):.0%} ({median(shares):.0%})"


def print_table(rows):
    """The first row is the header. Each is printed when it is ready, since a table can take an hour."""
    for number, row in enumerate(rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
        if number == 0:
            print("| --- " * len(row) + "|", flush=True)
    print()
