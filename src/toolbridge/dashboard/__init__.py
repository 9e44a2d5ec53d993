"""The owner's view of the traces, as web pages. They only read, and load nothing from the network."""
