"""What the public face shares: the input gate and the names of the slots."""
