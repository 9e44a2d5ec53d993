"""A local gateway that lets any coding agent use any model, tools included."""
