# Rock a weak car out of a valley, at −1 a step.
defaults: [gym, _self_]

id: MountainCar-v0
rescale: true
