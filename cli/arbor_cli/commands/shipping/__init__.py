"""A campaign's answer, on its way into a deployment."""
