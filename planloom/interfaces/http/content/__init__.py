"""An artifact's content on its way in and out: pages of rows, pictures, downloads and uploads."""
