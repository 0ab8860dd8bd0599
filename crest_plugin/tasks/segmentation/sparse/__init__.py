"""Convolutions over occupied voxels."""
