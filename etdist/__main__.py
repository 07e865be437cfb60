"""`python -m etdist`."""

from etdist.cli import main

if __name__ == "__main__":
    main(prog_name="etdist")
