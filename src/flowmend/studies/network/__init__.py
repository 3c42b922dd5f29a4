"""A water network whose pumps follow tank levels that lie."""
