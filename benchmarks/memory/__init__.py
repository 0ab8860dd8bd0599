"""Neurons with memory against the hosts' LIF, on sequences of real data."""
