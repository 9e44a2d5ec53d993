"""The wire protocols. Each reads requests and replies into the intermediate form and writes them from it."""
