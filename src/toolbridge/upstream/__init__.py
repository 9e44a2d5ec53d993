"""The HTTP client: reaching an upstream, and finding out what it serves."""
