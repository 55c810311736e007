"""Turns results and their analysis into text: the terminal's table, Markdown, CSV, JSON and JUnit."""
