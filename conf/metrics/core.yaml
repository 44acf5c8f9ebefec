names: [core]
