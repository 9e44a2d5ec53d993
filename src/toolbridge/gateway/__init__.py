"""One exchange, from a client's request to its reply: route, attempt, adapt, fail over, record."""
