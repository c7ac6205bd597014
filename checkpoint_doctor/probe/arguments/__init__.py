"""A constructor's arguments: which it takes, and how plain data becomes them."""
