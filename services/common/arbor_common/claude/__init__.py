"""Claude, through Anthropic's SDK: typed answers, a tool loop, and a hard budget."""
