"""What a user declares: programs, phases, reducers and types."""
