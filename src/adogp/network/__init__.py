"""Who talks to whom, and how long things take."""
