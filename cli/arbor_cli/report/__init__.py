"""A campaign as a page, for someone who has never seen Arbor: in a file, or live."""
