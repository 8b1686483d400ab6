"""Measurements that tell true pictures and depth from false ones."""
