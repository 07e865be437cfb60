"""Times etdist beside the vendor's emulator."""
