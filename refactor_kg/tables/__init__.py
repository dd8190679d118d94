"""From the cells of a table, in any format, to rows of names."""
