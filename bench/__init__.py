"""What the gateway costs, beside other gateways in the same run."""
