"""Tool calls and reasoning that a server returned as text, and the scanner that finds them."""
