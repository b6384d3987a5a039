"""The code behind `fanpost listen`: it pulls deliveries or receives them on a port."""
