"""Pickles as inert graphs: parsed and written again without running anything."""
