"""The pages' Jinja templates and their stylesheet."""
