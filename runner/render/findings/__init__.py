"""Describes what the analyses found, as the sentences and small tables that follow a table of results."""
