# Stanford Cars (Krause et al., 2013). The original link is dead.
name: cars
classes: 196
train_images: 8_144
test_images: 8_041
layout: cars
mirror: mteb/StanfordCars
revision: 09ffe9bc7864d3f1e851529e5c4b7e05601a04fb
