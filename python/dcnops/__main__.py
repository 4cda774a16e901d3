"""python -m dcnops: the command, for when pip's scripts are not on the PATH."""

from dcnops.cli import main

if __name__ == "__main__":
    main()
