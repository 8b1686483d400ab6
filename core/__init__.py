"""Code that every stage shares: errors, progress, geometry, image files, devices and dask."""
