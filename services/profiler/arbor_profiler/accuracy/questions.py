"""How a question of the user's dataset is asked, and whether a reply answers it correctly."""

import re
from fractions import Fraction
from typing import Literal

from arbor_schemas.datasets import Conversation, Question

STOP: tuple[str, ...] = ("\nQuestion:", "\nQ:")  # a base model goes on to invent the next question
INSTRUCTION = 'Think step by step, then end with "The answer is" and the final answer.'


def prompt(question: Question, api: Literal["completions", "chat"]) -> Conversation:
    if api == "chat":
        return Conversation.from_prompt(f"{question.question}\n\n{INSTRUCTION}")
    return Conversation.from_prompt(
        f"{INSTRUCTION}\n\nQuestion: {question.question}\nAnswer: Let's think step by step."
    )


_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)])-)?(?<!\d)"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3}){1,33}|\d{1,99})(?:\.\d{1,99})?|(?<![\w.])\.\d{1,99})(?!\d)"
    r"(?:/(?P<denominator>[1-9]\d{0,99}))?"
)
# Ways to mark the final answer, the most reliable first.
# Chat models also start headings with ####, so it counts only on the last line or before a number.
_ANSWER_MARKS = (
    re.compile(r"####[ \t]*(.+(?=\s*\Z)|-?[\d,.]*\d(?=[ \t]*\n))"),
    re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}"),
    re.compile(r"\banswer(?: is\b|:)[\s:]*(?=(.{1,300}))", re.IGNORECASE),
)
_LETTER = re.compile(r"\W*(?:(?:option|choice)\W+)?(\w)(?:\W*$|[).:]+\s|\s+[-(]|,?\s+because\b)", re.IGNORECASE)


def is_correct(question: Question, reply: str) -> bool:
    expected = _strip_formatting(question.answer)
    without_thinking = reply.rpartition("</think>")[2].partition("<think>")[0]
    reply = _strip_formatting(without_thinking)
    marked = _marked_answers(reply)
    number = _NUMBER.fullmatch(expected.rstrip(".% "))
    if number:
        return _final_number(marked, reply) == _to_fraction(number)
    if marked:
        return _states_answer(expected, marked[0])
    lines = reply.splitlines()
    return any(_states_answer(expected, line) for line in lines[:1] + lines[-1:])


def _marked_answers(reply: str) -> list[str]:
    """The last answer under each kind of mark that the reply uses."""
    matches_by_mark = (mark.findall(reply) for mark in _ANSWER_MARKS)
    return [matches[-1] for matches in matches_by_mark if matches]


def _strip_formatting(text: str) -> str:
    """Removes currency signs, Markdown emphasis and LaTeX markup."""
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text.replace("{,}", ",").replace("\u2212", "-"))
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r"\1", text)
    return re.sub(r"\\?[$€£¥₹]|\\[,!()\[\]]|\\(?=%)|\*\*|`", "", text).strip()


def _final_number(marked: list[str], reply: str) -> Fraction | None:
    for text in marked:
        sentence = re.split(r"\.\s|\s\(|\b(?:because|since)\b", text)[0]
        if number := _NUMBER.search(sentence.rpartition("=")[2]):
            return _to_fraction(number)
    numbers = list(_NUMBER.finditer(reply))
    return _to_fraction(numbers[-1]) if numbers else None


def _to_fraction(number: re.Match[str]) -> Fraction:
    value = Fraction(number["digits"].replace(",", "")) / int(number["denominator"] or 1)
    return -value if number["minus"] else value


def _states_answer(expected: str, text: str) -> bool:
    """A mention is not enough: the answer must be the whole text, its first clause, or what follows its last "is"."""
    letter = expected.strip("().")
    if len(letter) == 1:  # multiple choice
        match = _LETTER.match(text)
        return match is not None and match[1].casefold() == letter.casefold()
    clause = re.split(r"[.,;:!]\s|\s\(|\bbecause\b", text)[0]
    ending = re.split(r"\b(?:is|are|was|were)\b", text)[-1]
    return _normalized_words(expected) in map(_normalized_words, (text, clause, ending))


def _normalized_words(text: str) -> list[str]:
    """Words and operators in lower case, without a leading article."""
    words = re.findall(r"\w+|[+*/^=<>#]|(?<![^\W\d]{2})-", text.casefold())
    starts_with_article = len(words) > 1 and words[0] in ("a", "an", "the")
    return words[1:] if starts_with_article else words
