"""What the card's firmware keeps in memory for a launch."""
