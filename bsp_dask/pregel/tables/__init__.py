"""The state of a run as plain tables of ids, and the work at a barrier that goes through them."""
