"""All that knows torch. Importing any of it does not import torch."""
