"""Judges harts that wait but keep running, because they count, back off, print or retry."""
