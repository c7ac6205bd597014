"""Works out how a file's keys relate to a model's. Rules then say what that means."""
