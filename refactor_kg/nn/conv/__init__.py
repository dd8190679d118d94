"""Message-passing layers, one to a file."""
