"""Builds the HTML report and its charts."""
