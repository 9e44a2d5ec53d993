"""Making a request fit its upstream, the same way on every turn, and undoing that in the reply."""
