"""The command line: one file per command. Each imports its work only when it runs."""
