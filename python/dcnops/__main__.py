"""The `dcnops` command, and `python -m dcnops`."""

from dcnops import process


def main() -> None:
    process.prepare()
    from dcnops import cli

    cli.main()


if __name__ == "__main__":
    main()
