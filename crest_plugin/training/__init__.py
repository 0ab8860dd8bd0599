"""Recipes, and training and scoring by them."""
