"""The parts of `wide.read_wide`, which reads sensors' records as historians export them."""
