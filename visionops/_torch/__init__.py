"""What needs torch itself. It is imported only once a tensor has turned up."""
