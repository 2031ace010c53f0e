"""Text from users, servers and models, made safe to print."""


def escape_unprintable(text: str) -> str:
    """`text` on one line, with each control character as its escape, such as `\\x1b`, so that no terminal obeys it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
