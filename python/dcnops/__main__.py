"""The `dcnops` command, and `python -m dcnops`."""

from dcnops import _process


def main() -> None:
    _process.prepare()
    from dcnops._cli import commands

    commands.main()


if __name__ == "__main__":
    main()
