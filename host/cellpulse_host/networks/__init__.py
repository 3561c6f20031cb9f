"""Networks that read a sequence and give numbers, and the one loop that trains them."""
