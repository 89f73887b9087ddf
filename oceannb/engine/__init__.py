"""Validates fills and copies, orders them, and hands them to a back end."""
