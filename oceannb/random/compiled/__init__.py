"""The generator's methods as compiled code, which reads Python's own objects.

Each takes what is ordinary, and declines the rest. Then the Python method serves, which defines
all meaning and gives every error.
"""
