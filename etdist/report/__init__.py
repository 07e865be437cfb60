"""Asks a stopped chip what happened, and puts it into words and figures."""
