"""`Filler`, and one file of recipes for each family of fills."""
