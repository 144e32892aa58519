"""Arguments, GitHub outputs and exit codes."""
