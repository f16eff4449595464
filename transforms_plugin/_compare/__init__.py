"""`compare`, which times a user's own pipeline with and without the plugin."""
