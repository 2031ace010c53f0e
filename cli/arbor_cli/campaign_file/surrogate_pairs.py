"""JSON writes an emoji as two `\\uXXXX` escapes, a surrogate pair. UTF-8 cannot store either half alone."""


def repair_surrogates(text: str) -> str:
    """Joins each surrogate pair into its character, and turns a lone surrogate into U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
