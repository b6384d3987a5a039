"""Webhooks from their arrival until they are split."""
