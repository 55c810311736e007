"""What each command does, without the parsing and printing. launch.py is the place to start reading."""
