"""What a run leaves behind: writing it and reading it."""
