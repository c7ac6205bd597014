"""Turns the harmless objects in a pickle into plain data, without running anything."""
