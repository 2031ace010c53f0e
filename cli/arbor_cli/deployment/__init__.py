"""A deployment across hosts: its keys, its brokers and its members."""
