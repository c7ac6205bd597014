"""The search for a cure: which changes are tried, which pass, and which of those is chosen."""
