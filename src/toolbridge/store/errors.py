"""The one error that the store raises."""


class StoreError(Exception):
    """The database cannot do what was asked. The message is for a person, and holds no credentials."""
