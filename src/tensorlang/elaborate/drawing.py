"""`plot` and `image`."""
