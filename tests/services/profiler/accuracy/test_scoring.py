import json

import pytest

from arbor_profiler.accuracy.scoring import STOP, correct, prompt, score
from arbor_schemas.datasets import Question

BAR = "Requesting API:  50%|█████     | 5/10 [00:01<00:01,  4.20it/s, acc=0.5]\r100%|██████████| 10/10 [00:02<00:00]\n"
TABLE = """local-completions (model=m), gen_kwargs: (None), limit: 10.0, num_fewshot: 5, batch_size: 1
|Tasks|Version|     Filter     |n-shot|  Metric   |   |Value |   |Stderr|
|-----|------:|----------------|-----:|-----------|---|-----:|---|-----:|
|group|    N/A|                |      |           |   |      |   |      |
|gsm8k|      3|flexible-extract|     5|exact_match|↑  |0.7100|±  |0.0131|
|     |       |strict-match    |     5|exact_match|↑  |0.6000|±  |0.0132|
"""


def test_a_base_model_is_led_into_the_answer_and_stopped_at_the_next_question():
    question = Question(question="What is 6 times 7?", answer="42")
    completion, chat = prompt(question, "completions").text, prompt(question, "chat").text
    assert f"{STOP[0]} What is 6 times 7?\nAnswer:" in completion
    assert chat.startswith("What is 6 times 7?")
    assert "42" not in completion + chat


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("72", "48 + 24 = 72\n#### 72\nThat took 2 steps."),
        ("72", "#### 1. Add\n48 + 24\n#### 2. Conclude\nShe sold 72."),
        ("72", "#### Step 1\nThe answer is **72** clips in 2 months."),
        ("72", "The answer is 70. No, the answer is 48 + 24 = 72 (in 2 months)."),
        ("72", "**Final Answer:**\n\n72 clips in 2 months"),
        ("72", "<think>The answer is 5</think>She sold 72"),
        ("72", "The answer is 5</think>She sold 72"),
        ("1,200", r"So \(\boxed{\$1{,}200.00}\), over 3 days."),
        ("$1200", "It costs €1,200."),
        ("-5", "The answer is -$5."),
        ("3", "It is 10-3"),
        ("\u2212\uff17\uff12", "The answer is -72"),
        ("0.5", r"\boxed{\frac{1}{2}}"),
        ("25%", "The answer is 25 percent."),
        ("Paris", "The answer is **paris**, of course."),
        ("Paris", "The capital of France is Paris."),
        ("The Nile", "Nile"),
        ("yes", "Yes, it is."),
        ("B", "A is wrong. The answer is (B) the moon."),
        ("(B)", r"\boxed{\text{B}}"),
        ("A", "a."),
    ],
)
def test_a_right_answer_counts_however_it_is_put(answer, reply):
    assert correct(Question(question="?", answer=answer), reply)


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("72", ""),
        ("72", "The answer is 720."),
        ("72", "The answer is 7. Check: 72"),
        ("72", "The answer is -72"),
        ("72", "The answer is 72.5"),
        ("72", "<think>The answer is 72"),
        ("200", "1,200"),
        ("9", "9" * 10_000),
        ("A", "A train leaves at noon."),
        ("A", "The answer is a bit unclear."),
        ("A", "The answer is A or B."),
        ("I", "I do not know."),
        ("no", "There is no doubt about it."),
        ("Paris", "The answer is not Paris."),
        ("Virginia", "It is West Virginia."),
        ("x+1", "The answer is x-1"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_answer_or_a_mere_mention_does_not_count(answer, reply):
    assert not correct(Question(question="?", answer=answer), reply)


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
    assert score(output) == pytest.approx(0.71)


def test_a_score_of_zero_is_a_score():
    assert score("0") == score('{"score": 0}') == score("accuracy: 0.0") == 0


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
        score(output)
