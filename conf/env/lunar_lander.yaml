# Land between the flags; 200 counts as solved. Needs the box2d extra.
defaults: [gym, _self_]

id: LunarLander-v3
