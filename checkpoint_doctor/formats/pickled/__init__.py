"""What torch puts in a pickle, shared by every container that holds one."""
