# Logistic regression on the cached features: docs/training.md.
method: probe
penalties: [1.0e-2, 1.0e-3, 1.0e-4, 1.0e-5, 1.0e-6, 1.0e-7, 1.0e-8, 1.0e-9]
validation: 0.2
