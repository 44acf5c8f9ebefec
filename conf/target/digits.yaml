# scikit-learn's 1,797 handwritten digits of 8 x 8 pixels. No download.
name: digits
kind: digits
classes: 10
