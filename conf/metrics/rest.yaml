names: [rest]
