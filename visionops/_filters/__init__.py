"""Separable filters: resizing and blurring."""
