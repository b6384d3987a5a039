"""The subcommands. Each imports what it needs when it runs, so that `fanpost --help` is instant."""
