"""A scripted model server, and the demo that runs on it."""
