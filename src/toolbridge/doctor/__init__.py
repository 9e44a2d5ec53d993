"""The check-up: playing an agent against one model, and reporting what was seen."""
