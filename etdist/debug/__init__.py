"""A debugger for GDB. It only looks, so it never changes the run."""
