"""Starting a coding agent on a gateway, by flags and variables alone: its own files are never edited."""
