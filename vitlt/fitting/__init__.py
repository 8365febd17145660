"""`vitlt fit`: from a folder of images to a model and an honest account of it."""
