"""Records: a launch or a program, with its memory and its schedule, in one file."""
