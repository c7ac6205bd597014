"""Lays out a planned checkpoint as bytes, writes them beside their place, and reads them back."""
