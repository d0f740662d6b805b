"""What a condition means, in every kind of filter."""
