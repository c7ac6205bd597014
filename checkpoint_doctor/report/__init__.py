"""One renderer per file. Each is pure: a report goes in and text comes out."""
