"""The importer for a user's own folder of images and depth maps."""
