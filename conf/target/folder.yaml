# Your own images: target.path is a folder, a table of paths and labels, or a NumPy file.
name: folder
kind: folder
path: null
