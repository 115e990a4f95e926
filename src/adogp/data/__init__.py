"""From users' files and arrays to blocks of rows."""
