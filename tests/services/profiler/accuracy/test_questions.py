import pytest

from arbor_profiler.accuracy.questions import STOP, is_correct, prompt
from arbor_schemas.datasets import Question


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
    assert is_correct(Question(question="?", answer=answer), reply)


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
    assert not is_correct(Question(question="?", answer=answer), reply)
