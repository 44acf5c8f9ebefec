# Each subfolder of target.path is a target.
name: folders
kind: folders
path: null
