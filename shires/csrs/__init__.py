"""The control and status registers: a table, and the routines that only it calls."""
