"""`arbor export`, `import`, `replay`, `audit` and `verify`."""
