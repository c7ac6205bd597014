"""What the commands return and print. All of this is public."""
