"""The state that a user declares: its schema, its channels and its values."""
