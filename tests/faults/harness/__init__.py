"""What the fault cases stand on."""
