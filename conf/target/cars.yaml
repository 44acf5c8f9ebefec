# Stanford Cars (Krause et al., 2013). The original link is dead.
name: cars
classes: 196
layout: cars
mirror: mteb/StanfordCars
revision: 09ffe9bc7864d3f1e851529e5c4b7e05601a04fb
