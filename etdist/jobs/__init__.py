"""Plain descriptions of work for the chip: jobs, their schedules, and recordings of them."""
