"""`arbor steer`: amend a campaign that is under way."""
