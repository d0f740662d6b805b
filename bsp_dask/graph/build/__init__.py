"""From tables to partitions."""
