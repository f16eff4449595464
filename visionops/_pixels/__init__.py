"""Ops on each pixel alone: colour, tables and conversions. Only the plugin uses them."""
