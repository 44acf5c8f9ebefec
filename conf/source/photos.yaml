# Seeded crops of the photographs that scikit-image ships: a stand-in for ImageNet. No download.
name: photos
kind: photos
