"""What every family shares: argument checks, the way in to a kernel, and threads."""
