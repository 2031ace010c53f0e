"""The subcommands, a folder for each group, with what the groups share beside the folders.

A group's `arguments.py` declares its commands. Each imports its implementation late, so that `--help` answers at once.
"""
