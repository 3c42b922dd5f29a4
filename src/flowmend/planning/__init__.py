"""Which sensors to buy, and where to put them."""
