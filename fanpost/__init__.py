"""The `fanpost` command and the private local stack."""
