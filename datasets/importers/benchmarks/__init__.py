"""Importers for KITTI, Virtual KITTI 2, NYU Depth v2 and Middlebury."""
