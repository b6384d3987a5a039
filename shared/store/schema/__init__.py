"""The migrations, and what tells one installation from another."""
