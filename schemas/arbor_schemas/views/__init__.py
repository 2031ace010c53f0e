"""A campaign's state, arranged for a reader: a summary, a specialist's brief, the knowledge base."""
