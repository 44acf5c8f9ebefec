names: [all]
