"""What carries the shires: threads in this process, or Ray actors."""
