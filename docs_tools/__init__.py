"""What builds the site and refreshes the tutorials. It is no part of the package."""
