"""What every patch shares: places, plans, the self-check and the counts."""
