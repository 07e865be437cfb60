"""What etdist needs of the machine that it runs on: cores, files, a cache, and checked values."""
