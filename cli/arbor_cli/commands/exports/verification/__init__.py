"""`arbor verify`: measures an exported recipe again, on this host."""
