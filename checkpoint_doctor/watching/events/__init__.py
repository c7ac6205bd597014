"""One function for each kind of event that probe/hooks/ sends."""
