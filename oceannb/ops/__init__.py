"""The public functions: creation, copies, joins, padding and signals."""
