"""Photos, video, masks and camera files, as people have them."""
