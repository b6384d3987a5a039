"""API keys, the audit log and the encryption of secrets."""
