"""Records: a launch and its schedule in one file, and their replay."""
