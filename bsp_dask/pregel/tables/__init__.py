"""The state of a run as plain tables of ids, and the changes that a barrier applies to it."""
