"""A campaign's log as a file that stands alone: writing it, reading it, and auditing it."""
