"""A pump under control: the rig, its controller, what can be done to its sensors, and the loop."""
