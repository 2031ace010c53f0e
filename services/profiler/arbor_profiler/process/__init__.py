"""Starting commands, capturing their output and making sure that they end."""
