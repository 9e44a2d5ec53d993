"""Says why an agent stalled. It is worked out when a call is looked at, so it costs the request nothing."""
