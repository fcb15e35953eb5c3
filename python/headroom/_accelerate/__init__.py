"""`headroom.accelerate`, which routes a program's PyTorch calls through Headroom."""
