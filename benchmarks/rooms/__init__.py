"""Simulated committees that must choose one of four options."""
