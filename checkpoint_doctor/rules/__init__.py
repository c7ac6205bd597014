"""One documented rule per file. Rules read a subject and yield diagnoses; they change nothing."""
