# Your own images: target.path is a folder, or a CSV of paths and labels.
name: folder
kind: folder
path: null
