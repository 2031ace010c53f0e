"""A whole deployment on one machine: the home, its broker, and the services of a campaign."""
