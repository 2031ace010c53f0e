"""Second attempts at an idea that failed: it may not have taken effect, or a milder form may work."""
