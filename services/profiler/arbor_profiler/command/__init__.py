"""Reading a server's command line, and writing settings into it."""
