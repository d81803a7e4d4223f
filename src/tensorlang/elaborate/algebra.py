"""`simplify` and `law`."""
