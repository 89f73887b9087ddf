"""`patch_torch`, `initialize` and deferred models. Importing this does not import torch."""
