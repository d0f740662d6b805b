"""Running one node or router: its attempts, and what the user's code is given."""
