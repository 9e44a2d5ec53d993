"""The settings: reading them, checking them, editing them, and finding the model that a name stands for."""
