import math

import pytest

from arbor_profiler.accuracy.predictions import Continuation, compare, kl_divergence


def test_kl_is_exact_where_both_list_everything():
    assert kl_divergence({"a": 0.5, "b": 0.5}, {"a": 0.9, "b": 0.1}) == pytest.approx(0.5 * math.log(25 / 9), abs=1e-4)


def test_kl_forgives_a_token_at_the_lists_edge_but_not_a_likely_one():
    assert kl_divergence({"a": 0.9, "b": 0.01}, {"a": 0.9, "c": 0.0101}) < 1e-6
    assert kl_divergence({"a": 0.9, "b": 0.01}, {"c": 0.9, "b": 0.01}) > 3
    assert kl_divergence({"a": 0.9, "b": 0.01}, {"a": 0, "b": 0}) > 3


def test_texts_are_compared_up_to_their_first_difference_in_either_layout():
    def chat(text):
        content = [{"token": t, "top_logprobs": [{"token": t, "logprob": -0.1}]} for t in text]
        return Continuation(prompt="", asked=4).extended({"text": text, "logprobs": {"content": content}})

    def plain(text):
        logprobs = {"tokens": list(text), "top_logprobs": [{t: -0.1} for t in text]}
        return Continuation(prompt="", asked=4).extended({"text": text, "logprobs": logprobs})

    for probe in (compare([chat("abcd")], [chat("abxd")]), compare([plain("abcd")], [plain("abxd")])):
        assert (len(probe.prefill_kl), len(probe.decode_kl), probe.compared, probe.differed) == (1, 2, 3, 1)
