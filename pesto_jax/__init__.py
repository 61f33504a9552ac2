"""Rumour detection in social-media threads."""
