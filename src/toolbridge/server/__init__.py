"""HTTP: who may ask, the endpoints, and the life of the process."""
