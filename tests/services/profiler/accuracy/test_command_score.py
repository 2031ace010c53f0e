import json

import pytest

from arbor_profiler.accuracy.command_score import parse_score

BAR = "Requesting API:  50%|█████     | 5/10 [00:01<00:01,  4.20it/s, acc=0.5]\r100%|██████████| 10/10 [00:02<00:00]\n"
TABLE = """local-completions (model=m), gen_kwargs: (None), limit: 10.0, num_fewshot: 5, batch_size: 1
|Tasks|Version|     Filter     |n-shot|  Metric   |   |Value |   |Stderr|
|-----|------:|----------------|-----:|-----------|---|-----:|---|-----:|
|group|    N/A|                |      |           |   |      |   |      |
|gsm8k|      3|flexible-extract|     5|exact_match|↑  |0.7100|±  |0.0131|
|     |       |strict-match    |     5|exact_match|↑  |0.6000|±  |0.0132|
"""


@pytest.mark.parametrize(
    "output",
    [
        BAR + TABLE + "Finished in 12.5s\n",
        TABLE.replace("|   |Value", "|Value").replace("|↑  ", ""),
        '{"n": 10, "accuracy": 0.71, "seconds": 3}\n' + BAR,
        json.dumps({"score": 0.71, "tasks": {"a": {"score": 0.2}}}, indent=2),
        "{'acc': 0.71}",
        "accuracy: 0.5\nAccuracy: 0.710\nInvalid: 0.000\nLatency: 12.3 s\n",
        "12:00:01 INFO final score = 71% (71 of 100)\r\nTime to score: 12.3\n",
        "\x1b[32maccuracy: 71/100\x1b[0m",
        "accuracy=0.71 stderr=0.01\nmin_accuracy=0.5",
        BAR + "0.71\n\n",
        "71 %",
    ],
)
def test_the_score_is_found_among_a_commands_other_output(output):
    assert parse_score(output) == pytest.approx(0.71)


def test_a_score_of_zero_is_a_score():
    assert parse_score("0") == parse_score('{"score": 0}') == parse_score("accuracy: 0.0") == 0


@pytest.mark.parametrize(
    "output",
    [
        "",
        BAR,
        "50%\r100%",
        "10/10",
        "Done in 12.5",
        "12.5s",
        "Elapsed seconds:\n12.5",
        "score: 12.5 s",
        "accuracy: 0,71",
        "accuracy: 0.5\naccuracy: nan",
        '{"accuracy": null}',
        json.dumps({"a": {"score": 0.1}, "b": {"score": 0.2}}),
        TABLE.replace("↑", "↓"),
        TABLE.replace("exact_match|↑", "word_perplexity|"),
    ],
)
def test_anything_else_is_refused_with_the_remedy(output):
    with pytest.raises(ValueError, match=r"accuracy: 0\.71"):
        parse_score(output)
