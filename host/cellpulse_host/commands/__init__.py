"""One module for each subcommand. Heavy imports wait until a command runs."""
