"""An EPANET network as a plant."""

from flowmend.plants.network.inp import Network, open_network

__all__ = ["Network", "open_network"]
