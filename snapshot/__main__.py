"""`python -m snapshot`."""

from snapshot._cli import main

if __name__ == "__main__":
    main()
