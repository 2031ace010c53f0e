import pytest

from arbor_cli.commands.selection import meant_by, warn_of_namesake
from arbor_schemas.errors import BadInput

NAMES = {"ab1": "nightly", "ab2": "8b", "8b3": "nightly", "c": "ab", "c4": "ab1"}


@pytest.mark.parametrize(
    ("word", "campaign"),
    [(None, "c4"), ("c", "c"), ("8", "8b3"), ("nightly", "8b3"), ("ab1", "ab1"), ("8b", "8b3"), ("ab", "c")],
)
def test_an_id_or_a_unique_prefix_comes_before_the_latest_campaign_of_a_name(word, campaign):
    assert meant_by(NAMES, word) == campaign


@pytest.mark.parametrize(("word", "message"), [("a", "could be ab1 or ab2"), ("night", "none has that name")])
def test_a_word_that_means_no_one_campaign_is_refused(word, message):
    with pytest.raises(BadInput, match=message):
        meant_by(NAMES, word)


def test_a_name_that_an_id_hides_is_pointed_out(capsys):
    warn_of_namesake(NAMES, "nightly", "8b3")
    assert not capsys.readouterr().err
    warn_of_namesake(NAMES, "8b", "8b3")
    assert "give ab2" in capsys.readouterr().err
