"""Backtest sweeps."""
