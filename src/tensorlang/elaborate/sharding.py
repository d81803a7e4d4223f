"""`shard`."""
