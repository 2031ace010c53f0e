"""Introspection: an idea that failed may never have taken effect, or may work in a milder form."""
