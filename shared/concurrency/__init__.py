"""Building blocks for asyncio code. They know nothing of webhooks."""
