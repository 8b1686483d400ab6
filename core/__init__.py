"""What every stage needs: errors, progress, geometry, images, devices and the cluster."""
