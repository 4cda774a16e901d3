"""The command: its arguments, reports and exit codes."""
