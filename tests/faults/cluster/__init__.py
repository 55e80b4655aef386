"""What the chaos run stands on."""
