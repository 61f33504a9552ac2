"""From threads to the arrays that models read."""
