"""A campaign as an HTML page, saved or live, for a reader who has never seen Arbor."""
