"""The table of distributions, and the recipes that follow from it."""
