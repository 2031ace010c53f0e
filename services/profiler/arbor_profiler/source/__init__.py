"""Campaigns with `serve.source`: copies of the tree, their builds, the sandbox, the gates and the workbench."""
