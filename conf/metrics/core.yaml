names: [rest, leep, logme, sfda]
