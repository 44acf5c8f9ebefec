# Your own stand-in for the pretraining data: source.path is a folder, or a CSV of paths.
name: folder
kind: folder
path: null
