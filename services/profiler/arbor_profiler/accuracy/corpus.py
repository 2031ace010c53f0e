"""The probe's text. It is natural, since a model has no opinion to lose on random words."""

from importlib.resources import files


def _read(name: str) -> list[str]:
    return (files(__package__) / name).read_text(encoding="utf-8").strip().split("\n\n")


PASSAGES = _read("passages.txt")  # each breaks off, for the server to continue
PARAGRAPHS = _read("paragraphs.txt")  # each is whole; they make up long prompts
