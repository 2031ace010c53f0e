"""NATS JetStream: a connection to it, its streams and accounts, and running a server."""
