"""Messages, and the router that decides and records their order."""
