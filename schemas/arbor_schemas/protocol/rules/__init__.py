"""Who may say what, and when. Each rule returns the next state or raises `Void`."""
